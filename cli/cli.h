/* The tilewright command: what its files share. It uses the public interface only. */
#ifndef TW_CLI_CLI_H
#define TW_CLI_CLI_H

#include <tilewright/tilewright.h>

enum { EXIT_OK = 0, EXIT_WRONG = 1, EXIT_USAGE = 2 };

typedef struct {
    tw_target target;
    bool arch_given, json, help;
    const char *strategy;
    uint64_t seed;
    const char *outputs[TW_MAX_OUTPUTS]; /* each -o */
    int output_count;
    const char *const *words; /* what is not an option, after the command */
    int word_count;
} cli_options;

/* options.c. Returns an exit status. */
int cli_parse_options(int count, char **arguments, cli_options *options);

/* report.c. The first two print one line on standard error and return EXIT_USAGE. */
__attribute__((format(printf, 1, 2))) int cli_fail(const char *format, ...);
int cli_library_failure(void);

/* Prints text as a JSON string, or else with control characters made harmless. */
void cli_print_text(const char *text, size_t length, bool json);

/* Prints `"key": "text"` after `before`. */
void cli_print_member(const char *before, const char *key, const char *text);

/* Shows a line on standard error if that is a terminal; null clears it. */
void cli_progress(const char *text);

/* cases.c. Calls `visit` on the call that the words make, or on each call in the files that they
 * name, loaded. Every line is parsed before the first is visited. Returns an exit status. */
typedef tw_status cli_visitor(void *argument, const char *text, const tw_call *call);
int cli_each_case(const cli_options *options, cli_visitor *visit, void *argument);

/* The commands. Each returns an exit status. */
int cli_info(const cli_options *options);
int cli_ops(const cli_options *options);
int cli_run(const cli_options *options);
int cli_explain(const cli_options *options);
int cli_check(const cli_options *options);
int cli_bench(const cli_options *options);

#endif
