#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

static const struct option known[] = {
    {"arch", required_argument, NULL, 'a'},     {"device", required_argument, NULL, 'd'},
    {"workers", required_argument, NULL, 'w'},  {"scratch", required_argument, NULL, 'c'},
    {"strategy", required_argument, NULL, 't'}, {"seed", required_argument, NULL, 's'},
    {"output", required_argument, NULL, 'o'},   {"json", no_argument, NULL, 'j'},
    {"help", no_argument, NULL, 'h'},           {0}};

/* A count from `least` to `most`, which may end in K or M if it is of bytes. */
static bool read_count(const char *text, bool bytes, uint64_t least, uint64_t most,
                       uint64_t *count) {
    char *end;
    errno = 0;
    *count = strtoull(text, &end, 10);
    const int unit = bytes ? toupper((unsigned char)*end) : 0;
    const int shift = unit == 'K' ? 10 : unit == 'M' ? 20 : 0;
    if (!isdigit((unsigned char)*text) || errno || end[shift > 0] || *count > most >> shift)
        return false;
    *count <<= shift;
    return *count >= least;
}

static int apply(int option, const char *value, cli_options *options) {
    uint64_t count;
    switch (option) {
    case 'a':
        options->arch_given = true;
        return tw_arch_parse(value, &options->target.arch) ? cli_library_failure() : EXIT_OK;
    case 'd':
        return strcmp(value, "cpu") ? cli_fail("--device must be cpu, got '%s'", value) : EXIT_OK;
    case 'w':
        if (!read_count(value, false, 1, TW_MAX_WORKERS, &count))
            return cli_fail("--workers must be 1 to %d, got '%s'", TW_MAX_WORKERS, value);
        options->target.workers = (int)count;
        return EXIT_OK;
    case 'c':
        if (!read_count(value, true, TW_MIN_SCRATCH_BYTES, 1U << 30, &count))
            return cli_fail("--scratch must be 64K to 1024M, got '%s'", value);
        options->target.scratch_bytes = (int64_t)count;
        return EXIT_OK;
    case 's':
        return read_count(value, false, 0, UINT64_MAX, &options->seed)
                   ? EXIT_OK
                   : cli_fail("--seed must be an integer from 0 up, got '%s'", value);
    case 'o':
        if (options->output_count == TW_MAX_OUTPUTS)
            return cli_fail("a call has at most %d outputs", TW_MAX_OUTPUTS);
        options->outputs[options->output_count++] = value;
        return EXIT_OK;
    case 't': options->strategy = value; return EXIT_OK;
    case 'j': options->json = true; return EXIT_OK;
    default: options->help = true; return EXIT_OK;
    }
}

int cli_parse_options(int count, char **arguments, cli_options *options) {
    if (tw_target_default(&options->target) != TW_OK)
        return cli_library_failure();
    for (int option; (option = getopt_long(count, arguments, ":o:h", known, NULL)) != -1;) {
        if (option == ':')
            return cli_fail("%s needs a value", arguments[optind - 1]);
        if (option == '?')
            return cli_fail("there is no option %s; see tilewright --help", arguments[optind - 1]);
        if (apply(option, optarg, options) != EXIT_OK)
            return EXIT_USAGE;
    }
    options->words = (const char *const *)arguments + optind;
    options->word_count = count - optind;
    return EXIT_OK;
}
