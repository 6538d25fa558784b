#!/usr/bin/python3
"""Times each hang from the moment it got stuck until its bundle is on disk.

usage: detection.py BUILD [PART_OF_A_NAME]
"""

import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness.hangs import HANGS, Staged  # noqa: E402
from harness.product import Hangwatch, Installation  # noqa: E402
from harness.sandbox import Sandbox  # noqa: E402


def measure(installation, hangs, label=""):
    """Sets the hangs off together. Returns whether each bundle came in time."""
    with Sandbox() as sandbox:
        hangwatch = Hangwatch(installation, sandbox)
        hangwatch.start_daemon()
        staged = [Staged(hangwatch, hang) for hang in hangs]
        time.sleep(1)
        for one in staged:
            one.test_program.release()
        in_time = []
        for one in staged:
            report = hangwatch.await_report(one.pid, 15)
            one.check(report)
            seconds = Path(report["bundle"]).stat().st_ctime - one.test_program.reached_at
            in_time.append(seconds <= one.hang.seconds)
            late = "" if in_time[-1] else "  LATE"
            name = label + one.hang.name
            print(f"{name:48} {one.hang.kind:9} {seconds:5.2f} s of {one.hang.seconds}{late}")
        return all(in_time)


def main(build, wanted=""):
    with Installation(build) as installation:
        results = [measure(installation, [hang]) for hang in HANGS if wanted in hang.name]
        if wanted in "dozen":
            sleeping = [hang for hang in HANGS if not hang.is_busy and not hang.server]
            results.append(measure(installation, sleeping[::2][:12], "dozen: "))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
