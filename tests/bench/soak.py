#!/usr/bin/python3
"""Has clients come, go and hang, and prints the daemon's memory and descriptors. Needs root.

usage: soak.py BUILD [MINUTES]
"""

import itertools
import os
import re
import signal
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness.product import Hangwatch, Installation  # noqa: E402
from harness.sandbox import Sandbox, children_of, proc_text  # noqa: E402
from harness.programs import Program  # noqa: E402

CLIENTS = [
    "locks mutex-order",
    "clients idle",
    "locks lost-task",
    "awkward churn",
    "processes flock",
    "clients ioctls-and-signals",
]
SECONDS_APART, AT_ONCE, REPORTS = 1, 6, 10


def report(hangwatch, minutes):
    pid = hangwatch.daemon.pid
    memory = re.search(r"RssAnon:\s*(\d+)", proc_text(pid, "status"))[1]
    descriptors = len(os.listdir(f"/proc/{pid}/fd"))
    hangs = hangwatch.log().count("is hung")
    print(
        f"{minutes:5.1f} min {memory:>6} kB {descriptors:3} descriptors {hangs:5} hangs", flush=True
    )


def end(client):
    """Its children too, which would otherwise pile up as our zombies."""
    children = children_of(client.pid)
    with client.process as process:
        process.kill()
    for child in children:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def main(build, minutes=30):
    with Installation(build) as installation, Sandbox() as sandbox:
        hangwatch = Hangwatch(installation, sandbox)
        hangwatch.start_daemon("[store]\nmax-bundles = 50\n", env={"G_SLICE": ""})
        start, clients, kinds = time.monotonic(), [], itertools.cycle(CLIENTS)
        for step in range(1, REPORTS + 1):
            while time.monotonic() < start + 60 * float(minutes) * step / REPORTS:
                program, scenario = next(kinds).split()
                clients.append(
                    Program(sandbox, installation.programs / program, scenario, gpu=True).release()
                )
                if len(clients) > AT_ONCE:
                    end(clients.pop(0))
                hangwatch.text("status")
                time.sleep(SECONDS_APART)
            report(hangwatch, (time.monotonic() - start) / 60)


if __name__ == "__main__":
    main(*sys.argv[1:])
