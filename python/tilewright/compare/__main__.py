"""The command line of the comparison."""

import argparse
import contextlib
import os
import random
import sys
from collections import defaultdict

import tilewright
from tilewright.compare.case import Line, read_lines
from tilewright.compare.family import all_families, family_of
from tilewright.compare.race import Race
from tilewright.compare.report import case_report, family_report, printable
from tilewright.compare.rule import Result, meets_goal


def _parse_options() -> argparse.Namespace:
    families = all_families()
    peers = sorted({peer for family in families.values() for peer in family.peers})
    parser = argparse.ArgumentParser(
        prog="python -m tilewright.compare",
        description="Check and time cases beside the installed peers.",
        epilog="Exit status: 0 if every family meets its goal, 1 if not, 2 for bad input.",
    )
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="case files")
    add("--random", type=int, default=0, metavar="N", help="draw N fresh cases for each family")
    add("--seed", type=int, default=0, metavar="S", help="for the cases and their data")
    add("--family", nargs="+", choices=families, default=list(families), help="what to draw")
    add("--peers", nargs="*", choices=peers, help="time only these peers")
    add("--interface", choices=("numpy", "torch", "c"), default="numpy", help="how to call ours")
    add("--list", action="store_true", help="print the cases, as a case file, and stop")
    add("--json", action="store_true", help="print a JSON object for each case and family")
    options = parser.parse_args()
    if options.random < 0 or not (options.files or options.random):
        parser.error("give case files, or --random with a positive count")
    if not 0 <= options.seed < 2**64:
        parser.error("--seed must be from 0 to 2^64 - 1")
    return options


def _gather_lines(options: argparse.Namespace) -> list[Line]:
    lines = [line for path in options.files for line in read_lines(path)]
    for name in options.family:
        rng, draw = random.Random(f"{name} {options.seed}"), all_families()[name].draw
        lines += [Line(draw(rng, index)) for index in range(options.random)]
    return lines


def _compare(options: argparse.Namespace) -> int:
    lines = _gather_lines(options)
    if options.list:
        print("\n".join(printable(line.text) for line in lines))
        return 0
    families = {family.name: family for family in (family_of(line.operator) for line in lines)}
    machine = tilewright.machine()
    if not options.json:
        print(f"{machine.arch}, {machine.workers} threads, called through {options.interface}")
    if "OPENBLAS_CORETYPE" in os.environ:
        print("note: OPENBLAS_CORETYPE is set, and may slow NumPy's products", file=sys.stderr)
    results: dict[str, list[Result]] = defaultdict(list)
    with contextlib.closing(Race(options.interface, options.peers, options.seed)) as race:
        for line in lines:
            result = race.run(line)
            results[result.family].append(result)
            print(case_report(result, options.json), flush=True)
    for name, family in families.items():
        absent = {peer: why for peer in family.peers if (why := race.absence(peer))}
        print(family_report(family, results[name], absent, options.json))
    return 0 if all(meets_goal(results[name], families[name].goal) for name in families) else 1


def main() -> int:
    """Run the comparison, and return the exit status."""
    options = _parse_options()
    try:
        return _compare(options)
    except (OSError, ValueError, TypeError, IndexError, MemoryError, RuntimeError) as error:
        print(f"tilewright.compare: {printable(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
