"""Results as lines of text or of JSON."""

import dataclasses
import json
from collections.abc import Sequence

from tilewright.compare.family import Family
from tilewright.compare.rule import Result, geometric_mean, meets_goal

WORST_SHOWN = 3


def printable(text: str) -> str:
    """Escape what a terminal would act on."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text.replace("\t", " "))


def _duration(seconds: float) -> str:
    return f"{seconds * 1e6:.2f} us" if seconds < 1e-3 else f"{seconds * 1e3:.2f} ms"


def _headline(result: Result) -> str:
    verdict = "Wrong answer" if result.wrong else "holds" if result.holds else "falls short"
    if result.score is None:
        return f"{'-':>8}  {verdict if result.wrong else 'no peer':<12}  {printable(result.case)}"
    return f"{result.score:7.2f}x  {verdict:<12}  {printable(result.case)}"


def case_report(result: Result, as_json: bool) -> str:
    """Describe one case: its score, then our time, the floor and each peer's best."""
    if as_json:
        return json.dumps(
            dataclasses.asdict(result) | {"score": result.score, "holds": result.holds}
        )
    times = {"ours": result.ours, "with out=": result.ours_with_out, "floor": result.floor}
    for label, seconds in sorted(result.peers.items(), key=lambda item: item[1]):
        times.setdefault(label.split()[0], seconds)
    details = [", ".join(f"{name} {_duration(time)}" for name, time in times.items() if time)]
    details += [f"{name} refused: {printable(why)}" for name, why in result.refusals.items()]
    details += [result.wrong] if result.wrong else []
    return "\n          ".join([_headline(result), *details])


def family_report(
    family: Family, results: Sequence[Result], absent: dict[str, str], as_json: bool
) -> str:
    """Sum up a family: the geometric mean, the cases that hold, the worst, and absent peers."""
    worst = sorted(results, key=lambda result: (not result.wrong, result.score or 0))[:WORST_SHOWN]
    mean, met = geometric_mean(results), meets_goal(results, family.goal)
    holding = sum(result.holds for result in results)
    if as_json:
        figures = {"geometric_mean": mean, "goal": family.goal, "met": met, "holding": holding}
        details = {"cases": len(results), "worst": [each.case for each in worst], "absent": absent}
        return json.dumps({"family": family.name} | figures | details)
    goal = f"a goal of {family.goal:g}" if family.goal else "a goal that cases hold"
    return "\n".join(
        [
            f"\n{family.name}: geometric mean {mean:.2f} against {goal}; "
            f"{holding} of {len(results)} cases hold; the goal is {'met' if met else 'not met'}",
            *(f"absent peer: {name} ({why})" for name, why in absent.items()),
            "worst cases:",
            *map(_headline, worst),
        ]
    )
