#!/usr/bin/python3
"""Measures what the agent costs. Runs with and without it take turns, for a median ratio.

usage: agent.py BUILD [kernels] [clpeak] [vkcube] [memory]
"""

import os
import re
import select
import signal
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import displays  # noqa: E402
from harness.product import Hangwatch, Installation  # noqa: E402
from harness.sandbox import Sandbox, proc_text, state_of, wait_for  # noqa: E402
from harness.programs import Program  # noqa: E402

SLICE_SECONDS = 0.02


def report(name, unit, alone, watched):
    # Neighbours in time are compared, because the machine's speed drifts.
    low, ratio, high = statistics.quantiles(b / a for a, b in zip(alone, watched))
    print(
        f"{name:34} {statistics.median(alone):8.3f} {unit:9} {ratio - 1:+6.1%}"
        f"   (quartiles {low - 1:+.1%} and {high - 1:+.1%})",
        flush=True,
    )


def compare(hangwatch, name, unit, rounds, measure):
    """`measure` takes an environment and gives a cost."""
    costs = {False: [], True: []}
    for turn in range(2 * rounds):
        with_agent = turn % 4 in (1, 2)
        costs[with_agent].append(measure(hangwatch.agent_env() if with_agent else {}))
    report(name, unit, costs[False], costs[True])


def time_in_slices(sandbox, command, envs):
    """Runs a copy for each environment, by turns in short slices, so that all see one speed."""
    running, seconds = {}, [0.0] * len(envs)
    for index, env in enumerate(envs):
        process = sandbox.start("sh", "-c", 'kill -STOP $$; exec "$@"', "sh", *command, env=env)
        wait_for(lambda: state_of(process.pid) == "T", "the copy to stop")
        running[index] = process, os.pidfd_open(process.pid)
    while running:
        for index, (process, pidfd) in list(running.items()):
            start = time.perf_counter()
            process.send_signal(signal.SIGCONT)
            has_ended = select.select([pidfd], [], [], SLICE_SECONDS)[0]
            process.send_signal(signal.SIGSTOP)
            seconds[index] += time.perf_counter() - start
            if has_ended:
                assert process.wait() == 0, process.log.read_text()
                os.close(running.pop(index)[1])
    return seconds


def compare_runs(hangwatch, name, rounds, command, env):
    """Whole runs are timed, so the agent's start counts too."""
    envs = [env, {**env, **hangwatch.agent_env()}]
    hangwatch.sandbox.run(*command, env=env, timeout=600)
    alone, watched = [], []
    for _ in range(rounds):
        # Even equal copies differ by their place in the order, so each takes both places.
        first = time_in_slices(hangwatch.sandbox, command, envs)
        second = time_in_slices(hangwatch.sandbox, command, envs[::-1])
        alone.append((first[0] + second[1]) / 2)
        watched.append((first[1] + second[0]) / 2)
    report(name, "s", alone, watched)


def launcher(hangwatch, scenario, shape, env):
    program = hangwatch.installation.programs / "opencl"
    return Program(hangwatch.sandbox, program, scenario, shape, env=env)


def one_round(test_program):
    done = len(test_program.lines("done"))
    test_program.release()
    wait_for(lambda: test_program.lines("done")[done:], "a round", 600)


def kernels(hangwatch):
    """These are too quick to compare between processes, so each times the driver alone as well."""
    shapes = {
        "each awaited": "5000,1",
        "1,000 at a time": "100,1000",
        "two in turn": "100,1000,two",
        "with an argument": "100,1000,argument",
        "with an event": "100,1000,event",
    }
    for name, shape in shapes.items():

        def measure(env):
            test_program = launcher(hangwatch, "paired-kernels", shape, env)
            one_round(test_program)
            test_program.process.kill()
            return statistics.median(float(a) / float(b) for a, b in test_program.lines("pair"))

        compare(hangwatch, f"empty kernels, {name}", "x driver", 51, measure)


def clpeak(hangwatch):
    compare_runs(hangwatch, "clpeak --compute-sp", 5, ["clpeak", "--compute-sp"], {})


def vkcube(hangwatch):
    server = displays.start_xvfb(hangwatch.sandbox)
    command = ["vkcube", "--present_mode", 0, "--c", 3000]
    compare_runs(hangwatch, "vkcube, 3,000 frames", 41, command, server.env)


def memory(hangwatch):
    test_program = launcher(hangwatch, "empty-kernels", "1000,1000", hangwatch.agent_env())
    sizes = []
    for _ in range(10):
        one_round(test_program)
        sizes.append(re.search(r"VmRSS:\s*(\d+)", proc_text(test_program.pid, "status"))[1])
    print("resident kB after each million commands:", *sizes)


def main(build, *names):
    with Installation(build) as installation, Sandbox() as sandbox:
        for part in kernels, clpeak, vkcube, memory:
            if part.__name__ in names or not names:
                part(Hangwatch(installation, sandbox))


if __name__ == "__main__":
    main(*sys.argv[1:])
