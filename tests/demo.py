"""Starts the daemon, makes a private Xorg hang, and prints the report that the daemon saved."""

import os
import shutil
import sys
from pathlib import Path

from harness.hangs import HANGS, Staged
from harness.product import Hangwatch, Installation
from harness.sandbox import Sandbox


def say(text):
    print(text, file=sys.stderr, flush=True)


def main(build):
    with Installation(build) as installation, Sandbox() as sandbox:
        hangwatch = Hangwatch(installation, sandbox)
        say("Starting hangwatchd on a private bus. It watches only this demo's processes.")
        if os.geteuid() != 0:
            say("Without root it has no BPF, so the report lacks signal rates and kernel stacks.")
        hangwatch.start_daemon()
        say("Starting Xorg on a display of its own, with a faulty driver.")
        staged = Staged(hangwatch, HANGS[0])
        hangwatch.await_clients(staged.pid)
        say("A client now draws the rectangle that hangs it.")
        staged.test_program.release()
        bundle = Path(hangwatch.await_report(staged.pid)["bundle"])
        seconds = bundle.stat().st_ctime - staged.test_program.reached_at
        say(f"{seconds:.1f} s later, hangwatchd had saved this:\n")
        print(hangwatch.text("show", shutil.copy(bundle, installation.build)), end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
