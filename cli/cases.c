/* The cases that a command's words name: one call, or files of calls. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli.h"

typedef struct {
    const cli_options *options;
    cli_visitor *visit; /* null to parse only */
    void *argument;
} walk;

static tw_status visit_case(const walk *self, const char *text, tw_case *parsed) {
    tw_status status = TW_OK;
    if (self->visit) {
        cli_progress(text);
        status = tw_case_load(parsed, self->options->seed);
        if (status == TW_OK)
            status = self->visit(self->argument, text, tw_case_call(parsed));
    }
    tw_case_destroy(parsed);
    return status;
}

static tw_status visit_line(void *argument, const char *line, const char *folder) {
    tw_case *parsed;
    TW_TRY(tw_case_parse(line, folder, &parsed));
    return visit_case(argument, line, parsed);
}

static tw_status visit_words(const walk *self) {
    const cli_options *options = self->options;
    tw_case *parsed;
    TW_TRY(tw_case_create(options->word_count, options->words, NULL, &parsed));
    char text[TW_MAX_LINE_BYTES] = "";
    for (int i = 0; i < options->word_count; i++)
        snprintf(text + strlen(text), sizeof text - strlen(text), "%s%s", i ? " " : "",
                 options->words[i]);
    return visit_case(self, text, parsed);
}

/* A call has a name and then NAME=VALUE; a name alone is a file, unless it is an operator's. */
static bool is_call(const cli_options *options) {
    const tw_operator *op;
    return tw_operator_find(options->words[0], &op) == TW_OK ||
           (options->word_count > 1 && strchr(options->words[1], '=') &&
            !strpbrk(options->words[0], "./"));
}

int cli_each_case(const cli_options *options, cli_visitor *visit, void *argument) {
    if (options->word_count == 0)
        return cli_fail("give a call or case files; see tilewright --help");
    walk parse = {options, NULL, NULL}, run = {options, visit, argument};
    if (is_call(options))
        return visit_words(&run) == TW_OK ? EXIT_OK : cli_library_failure();
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0; i < options->word_count; i++) {
            struct stat facts;
            const bool once = stat(options->words[i], &facts) == 0 && !S_ISREG(facts.st_mode);
            if ((pass || !once) &&
                tw_case_file_read(options->words[i], visit_line, pass ? &run : &parse) != TW_OK)
                return cli_library_failure();
        }
    return EXIT_OK;
}
