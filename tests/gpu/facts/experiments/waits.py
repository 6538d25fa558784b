"""How the calling thread and the driver's helper threads wait."""

import time

import procfs
from runner import Runner


def measure_blocking_calls(runner: Runner) -> None:
    for flag in ("auto", "spin", "yield", "blocking"):
        runner.report(*(f"{flag}: {line}" for line in runner.run("blocking-calls", flag)))


def measure_helper_threads(runner: Runner) -> None:
    for state in ("idle", "kernel", "host-function"):
        with runner.start("hold-state", state) as program:
            program.wait_until_ready()
            time.sleep(0.2)
            threads = procfs.describe_threads(program.pid, 2)
            runner.report(*(f"{state}: {line}" for line in threads if "releaser" not in line))
