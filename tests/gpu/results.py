"""Judges what hangwatch said of each scenario, and formats the table."""

from dataclasses import dataclass
from typing import Any

from .scenarios import Scenario

Report = dict[str, Any]


@dataclass
class Result:
    scenario: Scenario
    program_error: str = ""
    report: Report | None = None  # Of the first bundle that the daemon saved unasked.
    detection_seconds: float = 0
    dump_kind: str = "-"  # What `hangwatch dump` said. It is shown, and not judged.


def list_culprit_functions(report: Report) -> list[str]:
    tids = {culprit["tid"] for culprit in report["verdict"]["culprits"]}
    threads = [thread for entry in [report, *report["others"]] for thread in entry["threads"]]
    frames = [frame for thread in threads if thread["tid"] in tids for frame in thread["frames"]]
    return [frame["function"] or "" for frame in frames]


def find_fault(result: Result) -> str:
    """Returns what is wrong with the result, or "" if it is right."""
    scenario, report = result.scenario, result.report
    if result.program_error:
        return f"the program {result.program_error}"
    if not scenario.kinds:
        return "false alarm" if report else ""
    if not report:
        return "missed"
    if report["verdict"]["kind"] not in scenario.kinds:
        return "wrong kind"
    if not any(scenario.function in name for name in list_culprit_functions(report)):
        return f"no culprit in {scenario.function}"
    return "late" if result.detection_seconds > scenario.promised_seconds else ""


def format_row(result: Result) -> list[str]:
    scenario, fault = result.scenario, find_fault(result)
    expected = f"{' or '.join(scenario.kinds)} in {scenario.promised_seconds:g} s"
    saved = (
        result.report and f"{result.report['verdict']['kind']} in {result.detection_seconds:.1f} s"
    )
    return [
        scenario.name,
        expected if scenario.kinds else "nothing",
        saved or "nothing",
        result.dump_kind,
        f"WRONG: {fault}" if fault else "right",
    ]


def format_table(results: list[Result]) -> str:
    rows = [["SCENARIO", "EXPECTED", "SAVED UNASKED", "DUMP", "RESULT"], *map(format_row, results)]
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    wrong_count = sum(bool(find_fault(result)) for result in results)
    return "\n".join([*lines, f"{len(results) - wrong_count} right, {wrong_count} wrong", ""])
