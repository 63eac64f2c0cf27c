#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "cli.h"

static const char usage[] =
    "usage: tilewright COMMAND [OPTIONS]\n"
    "\n"
    "  info                      the machine, its architecture and its threads\n"
    "  ops [NAME]                operators and their signatures\n"
    "  run CALL -o FILE          run a call; -o NAME=FILE saves a further output\n"
    "  explain CALL              the strategy, why it won, the tiles and the workspace\n"
    "  check CALL | FILE...      every strategy and architecture against the reference\n"
    "  bench CALL | FILE...      time, bandwidth and share of the memory floor\n"
    "\n"
    "A CALL is OPERATOR name=TENSOR... attribute=VALUE..., and a case FILE has one a line:\n"
    "  segment_max data=bf16:60000x200 ids=i64:60000:skewed num_segments=1000\n"
    "A TENSOR is x.npy, x.npy:bf16, x.bin:f16:4x5 (raw) or TYPE:SHAPE[:FILL] (generated).\n"
    "\n"
    "  --arch NAME               portable, neon, avx2 or avx512\n"
    "  --device NAME             cpu\n"
    "  --workers N               plan for N workers\n"
    "  --scratch BYTES           and for this much fast memory each, such as 192K\n"
    "  --strategy NAME           force a strategy\n"
    "  --seed N                  for generated tensors; the default is 0\n"
    "  --json                    print JSON\n"
    "  --version, --help\n"
    "\n"
    "The exit status is 0 for success, 1 for a failed check, and 2 for bad usage or input.\n";

static const struct {
    const char *name;
    int (*run)(const cli_options *options);
} commands[] = {{"info", cli_info},       {"ops", cli_ops},     {"run", cli_run},
                {"explain", cli_explain}, {"check", cli_check}, {"bench", cli_bench}};

static int dispatch(int count, char **arguments) {
    if (count < 2) {
        fputs(usage, stderr);
        return EXIT_USAGE;
    }
    const char *name = arguments[1];
    if (!strcmp(name, "--version")) {
        puts("tilewright " TW_VERSION);
        return EXIT_OK;
    }
    cli_options options = {.help = !strcmp(name, "--help") || !strcmp(name, "-h") ||
                                   !strcmp(name, "help")};
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        if (strcmp(name, commands[i].name) != 0)
            continue;
        if (cli_parse_options(count - 1, arguments + 1, &options) != EXIT_OK)
            return EXIT_USAGE;
        if (options.output_count > 0 && commands[i].run != cli_run)
            return cli_fail("-o belongs to run, not to %s", name);
        if (!options.help)
            return commands[i].run(&options);
    }
    if (!options.help)
        return cli_fail("the command must be info, ops, run, explain, check or bench, got '%s'",
                        name);
    fputs(usage, stdout);
    return EXIT_OK;
}

int main(int count, char **arguments) {
    signal(SIGXFSZ, SIG_IGN); /* a file too large is then an error that cleans up after itself */
    const int status = dispatch(count, arguments);
    if (fflush(stdout) != 0 || ferror(stdout))
        return cli_fail("cannot write the results: %s", strerror(errno));
    return status;
}
