#!/usr/bin/python3
"""Measures what a running daemon costs: itself, other processes, and its clients. Needs root.

usage: watching.py BUILD [idle] [calls] [wake-ups] [throughput]
"""

import re
import signal
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import displays  # noqa: E402
from harness.product import Hangwatch, Installation  # noqa: E402
from harness.sandbox import Sandbox, wait_for  # noqa: E402
from harness.timing import cpu_share, milliseconds  # noqa: E402
from harness.programs import Program  # noqa: E402

CLIENTS, THREADS_EACH = 20, 50
SETTLING_SECONDS, IDLE_SECONDS = 5, 30
ROUNDS = 7


def peak_megabytes(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1000


def measure_idle(installation):
    with Sandbox() as sandbox:
        hangwatch = Hangwatch(installation, sandbox)
        program = installation.programs / "many-threads"
        clients = [
            Program(sandbox, program, "asleep", THREADS_EACH, gpu=True).reach().pid
            for _ in range(CLIENTS)
        ]
        pid = hangwatch.start_daemon().pid
        hangwatch.await_clients(*clients)
        time.sleep(SETTLING_SECONDS)
        share = cpu_share(pid, IDLE_SECONDS)
        print(
            f"daemon, {CLIENTS} idle clients: {share:.2%} of a core, {peak_megabytes(pid):.1f} MB"
        )
        print(f"status: {milliseconds(sandbox, hangwatch.cli, 'status'):.1f} ms")


def nanoseconds_a_call(hangwatch, scenario, is_client):
    program = hangwatch.installation.programs / "calls"
    caller = Program(hangwatch.sandbox, program, scenario, gpu=is_client)
    if is_client and hangwatch.daemon:
        hangwatch.await_clients(caller.pid)
        time.sleep(0.6)  # Asking for the status has ioctls counted for a moment.
    return float(caller.release().await_line("nanoseconds")[0])


def measure_calls(installation, scenario, is_client):
    alone, watched = [], []
    for _ in range(ROUNDS):
        with Sandbox() as sandbox:
            hangwatch = Hangwatch(installation, sandbox)
            alone.append(nanoseconds_a_call(hangwatch, scenario, is_client))
            hangwatch.start_daemon()
            watched.append(nanoseconds_a_call(hangwatch, scenario, is_client))
    before, after = statistics.median(alone), statistics.median(watched)
    who = "a client" if is_client else "another process"
    print(
        f"{scenario} in {who}: {before:.1f} ns, watched {after:.1f} ns, {after / before - 1:+.1%}"
    )


def measure_all_calls(installation):
    measure_calls(installation, "getppid", is_client=False)
    measure_calls(installation, "ioctl", is_client=True)


def time_pipe_round_trip(sandbox) -> float:
    """On one core, where a wake-up is cheapest and the probe's share of it largest."""
    result = sandbox.run("taskset", "-c", 0, "perf", "bench", "sched", "pipe", "-l", 50000)
    return float(re.search(r"([\d.]+) usecs/op", result.stdout)[1])


def measure_wake_ups(installation) -> None:
    ratios = []
    for _ in range(40):
        with Sandbox() as sandbox:
            alone = time_pipe_round_trip(sandbox)
            Hangwatch(installation, sandbox).start_daemon(bus=False)
            ratios.append(time_pipe_round_trip(sandbox) / alone - 1)
    low, middle, high = statistics.quantiles(ratios)
    print(f"perf bench sched pipe: {middle:+.1%} (quartiles {low:+.1%} and {high:+.1%})")


WORKLOADS = {
    "x11perf": (["x11perf", "-repeat", 999, "-time", 1, "-rect100"], r"\( *([\d.]+)/sec", 80),
    "glxgears": (["glxgears"], r"= *([\d.]+) FPS", 32),
    "clpeak": (
        ["sh", "-c", "while clpeak --compute-dp; do :; done"],
        r"double\d* *: ([\d.]+)\s+" * 5,
        16,
    ),
}


def throughput_ratios(installation, command, pattern, count):
    """The machine's speed drifts, so one run goes on while the daemon is paused by turns."""
    with Sandbox() as sandbox:
        server = displays.start_xorg(sandbox)
        daemon = Hangwatch(installation, sandbox).start_daemon(bus=False)
        log = sandbox.start("stdbuf", "-oL", *command, env=server.env).log
        rates = {False: [], True: []}
        for turn in range(-1, count):
            is_watched = turn % 4 not in (1, 2)
            daemon.send_signal(signal.SIGCONT if is_watched else signal.SIGSTOP)
            found = wait_for(
                lambda: list(re.finditer(pattern, log.read_text()))[turn + 1 :], "a rate"
            )
            rate = statistics.geometric_mean(map(float, found[0].groups()))
            rates[is_watched] += [rate] if turn >= 0 else []
        return [watched / alone - 1 for alone, watched in zip(rates[False], rates[True])]


def measure_throughput(installation):
    for name, workload in WORKLOADS.items():
        low, middle, high = statistics.quantiles(throughput_ratios(installation, *workload))
        print(f"{name}, watched: {middle:+.1%} (quartiles {low:+.1%} and {high:+.1%})", flush=True)


def main(build, *names):
    parts = {
        "idle": measure_idle,
        "calls": measure_all_calls,
        "wake-ups": measure_wake_ups,
        "throughput": measure_throughput,
    }
    with Installation(build) as installation:
        for name in names or parts:
            parts[name](installation)


if __name__ == "__main__":
    main(*sys.argv[1:])
