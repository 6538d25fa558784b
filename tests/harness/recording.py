"""With --record, saves a snapshot of each process that a test gets a report on."""

import itertools
import os
import re
from pathlib import Path

output_directory = None
MAX_NAME_LENGTH = 70


def make_slug(text):
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()))[:MAX_NAME_LENGTH].rstrip("-")


def choose_path(pid):
    module, test = re.match(
        r".*test_(\w+)\.py::test_(.*) \(", os.environ["PYTEST_CURRENT_TEST"]
    ).groups()
    words = Path(f"/proc/{pid}/cmdline").read_text(errors="replace").split("\0")
    scenario = next((word for word in words[1:] if re.fullmatch(r"[a-z][a-z_-]+", word)), "")
    test = re.sub(r"\[(plain|sanitized|hangwatch-installed-\w+)", "[", test)
    directory = output_directory / make_slug(module) / make_slug(test)
    directory.mkdir(parents=True, exist_ok=True)
    name = make_slug(f"{Path(words[0]).name} {scenario}")
    names = itertools.chain([name], (f"{name}-{index}" for index in itertools.count(2)))
    return next(path for name in names if not (path := directory / f"{name}.snapshot").exists())


def record_snapshot(hangwatch, pid):
    """Leaves NAME.snapshot, and the dump that goes with it in NAME.dump.tar.zst."""
    if output_directory and Path(f"/proc/{pid}/exe").exists():
        path = choose_path(pid)
        hangwatch.run(
            "dump", pid, "--snapshot", path, "--output", path.with_suffix(".dump.tar.zst")
        )


def record_report(hangwatch, report):
    if output_directory and "verdict" in report and "process" in report:
        for process in report["process"], *report["verdict"].get("waiters", []):
            record_snapshot(hangwatch, process["pid"])
    return report
