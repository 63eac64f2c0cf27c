#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "core/text.h"

enum { SENTENCE_BYTES = 2048 };

static _Thread_local char sentence[SENTENCE_BYTES];

const char *tw_last_error(void) {
    return sentence;
}

/* Goes through a copy, since the arguments may point into the sentence. */
static void record(const char *format, va_list arguments, bool keep) {
    char next[SENTENCE_BYTES];
    tw_text text = tw_text_over(next, sizeof next);
    tw_text_add_list(&text, format, arguments);
    if (keep)
        tw_text_add(&text, ": %s", sentence);
    snprintf(sentence, sizeof sentence, "%s", next);
}

void tw_error_set(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    record(format, arguments, false);
    va_end(arguments);
}

void tw_error_prefix(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    record(format, arguments, true);
    va_end(arguments);
}
