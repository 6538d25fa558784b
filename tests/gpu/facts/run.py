#!/usr/bin/env python3
"""Measures the behaviour of CUDA, NVML and NCCL that docs/cuda.md describes."""

import argparse
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from build import compile_programs
from experiments import debugger, flight_recorder, loading, markers, nccl, nvml, versions, waits
from runner import Runner

EXPERIMENT_TIMEOUT_S = 90


def create_program_experiment(name: str) -> Callable[[Runner], None]:
    """Returns an experiment for a program that prints its own results."""
    return lambda runner: runner.report(*runner.run(name))


EXPERIMENTS: dict[str, Callable[[Runner], None]] = {
    "versions": versions.report_versions,
    "injection": loading.measure_injection,
    "entry-points": create_program_experiment("entry-points"),
    "interposition": loading.measure_interposition,
    "marker-memory": markers.measure_visibility,
    "marker-cost": create_program_experiment("marker-cost"),
    "marker-capture": create_program_experiment("marker-capture"),
    "dependent-launch": create_program_experiment("dependent-launch"),
    "queue-depth": create_program_experiment("queue-depth"),
    "blocking-calls": waits.measure_blocking_calls,
    "helper-threads": waits.measure_helper_threads,
    "nvml": nvml.measure_utilization,
    "nccl": nccl.measure_two_ranks,
    "flight-recorder": flight_recorder.measure_defaults,
    "cuda-gdb": debugger.measure_attach,
}


def raise_timeout(*_: object) -> None:
    raise RuntimeError(f"experiment exceeded its timeout of {EXPERIMENT_TIMEOUT_S} s")


def run_experiment(runner: Runner) -> None:
    start_time = time.monotonic()
    signal.alarm(EXPERIMENT_TIMEOUT_S)
    try:
        EXPERIMENTS[runner.experiment_name](runner)
    except Exception as error:
        runner.report(f"error: {error!r}")
        runner.log(traceback.format_exc())
    finally:
        signal.alarm(0)
    runner.log(f"finished in {time.monotonic() - start_time:.1f} s")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path, help="receives facts.txt and log.txt")
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, help="the experiments to run")
    arguments = parser.parse_args()
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    facts_path = arguments.output_directory / "facts.txt"
    signal.signal(signal.SIGALRM, raise_timeout)
    with (
        tempfile.TemporaryDirectory() as build_directory,
        open(facts_path, "w") as facts_file,
        open(arguments.output_directory / "log.txt", "w") as log_file,
    ):
        files = (Path(build_directory), facts_file, log_file)
        for error in compile_programs(Path(build_directory)):
            Runner("build", *files).report(f"error: {error}")
        for name in arguments.only or EXPERIMENTS:
            run_experiment(Runner(name, *files))
    return int(" error: " in facts_path.read_text())


if __name__ == "__main__":
    sys.exit(main())
