#!/usr/bin/python3
"""Times whole commands beside their peers, on the same process, with no daemon.

usage: dumping.py BUILD [THREADS...]
"""

import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import pythons  # noqa: E402
from harness.product import Hangwatch, Installation  # noqa: E402
from harness.sandbox import Sandbox  # noqa: E402
from harness.timing import milliseconds, peak_megabytes  # noqa: E402
from harness.programs import Program  # noqa: E402


def compare(sandbox, label, ours, *peers):
    own_time = milliseconds(sandbox, *ours)
    for peer in peers:
        peer_time = milliseconds(sandbox, *peer)
        print(
            f"{ours[1]:5} {label:>13} {own_time:7.1f} ms   "
            f"{Path(peer[0]).name:8} {peer_time:7.1f} ms   {peer_time / own_time:4.1f}x"
        )


def time_threads(installation, count):
    with Sandbox() as sandbox:
        cli = Hangwatch(installation, sandbox).cli
        program = installation.programs / "many-threads"
        pid = Program(sandbox, program, "asleep", count, gpu=True).reach().pid
        gdb = ["gdb", "-nx", "-batch", "-p", pid, "-ex", "thread apply all bt"]
        compare(sandbox, f"{count} threads", [cli, "stack", pid], ["eu-stack", "-p", pid])
        compare(sandbox, f"{count} threads", [cli, "dump", pid], gdb)
        ours, theirs = peak_megabytes(sandbox, cli, "dump", pid), peak_megabytes(sandbox, *gdb)
        print(f"dump  {count:>5} threads {ours:7.1f} MB   gdb      {theirs:7.1f} MB")


def time_python(installation):
    with Sandbox() as sandbox:
        cli = Hangwatch(installation, sandbox).cli
        library = installation.programs / "libextension.so"
        script = Program(sandbox, pythons.SCRIPTS, "assorted", library, wrapper=[pythons.SYSTEM])
        pid = script.reach().pid
        peers = [
            [pythons.conda_program("py-spy", "py-spy"), "dump", "--native", "--pid", pid],
            [pythons.conda_program("pystack", "pystack"), "remote", "--native-all", pid],
        ]
        compare(sandbox, "Python", [cli, "stack", pid], *(peer for peer in peers if peer[0]))


def main(build, *counts):
    print(f"Linux {os.uname().release}, {os.cpu_count()} cores")
    with Installation(build) as installation:
        for count in counts or (10, 100, 1000):
            time_threads(installation, count)
        time_python(installation)


if __name__ == "__main__":
    main(*sys.argv[1:])
