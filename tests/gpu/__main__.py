"""Runs healthy and stuck GPU programs under hangwatchd, and says which it judged right."""

import argparse
import fnmatch
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from .results import Result, find_fault, format_table
from .runner import compile_cuda, run_phase
from .scenarios import SUITES

# The convention of Automake and meson.
EXIT_SKIPPED = 77


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/gpu/run", description=__doc__)
    parser.add_argument("--suite", choices=SUITES, default="cuda")
    parser.add_argument("--only", default="*", metavar="GLOB", help="the scenarios to run")
    parser.add_argument("--output", type=Path, default="gpu-results.tar.gz", help="the archive")
    prefix = Path(__file__).resolve().parents[2]
    parser.add_argument("--prefix", type=Path, default=prefix, help="the directory that has bin/")
    arguments = parser.parse_args()
    arguments.prefix = arguments.prefix.resolve()
    arguments.phases = [
        selected
        for phase in SUITES[arguments.suite]
        if (selected := [one for one in phase if fnmatch.fnmatch(one.name, arguments.only)])
    ]
    if not arguments.phases:
        parser.error(f"--only {arguments.only} matches no scenario")
    if not (arguments.prefix / "bin/hangwatchd").exists():
        parser.error(f"{arguments.prefix} has no bin/hangwatchd; use the tarball, or give --prefix")
    if arguments.output.exists() or not arguments.output.parent.is_dir():
        parser.error(f"--output {arguments.output} must be a new file in an existing directory")
    return arguments


def describe_gpus() -> str:
    """Returns "" if there is none."""
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    answer = shutil.which(query[0]) and subprocess.run(query, capture_output=True, text=True)
    return answer.stdout if answer and answer.returncode == 0 else ""


def run_suite(arguments: argparse.Namespace, output_directory: Path) -> list[Result]:
    with tempfile.TemporaryDirectory() as build_directory:
        needs_cuda = any(one.program == "cuda" for phase in arguments.phases for one in phase)
        cuda_program = compile_cuda(Path(build_directory)) if needs_cuda else None
        results = []
        for phase in arguments.phases:
            print("Running", *(scenario.name for scenario in phase), file=sys.stderr, flush=True)
            results += run_phase(arguments.prefix, phase, cuda_program, output_directory)
        return results


def main() -> int:
    arguments, gpus = parse_arguments(), describe_gpus()
    if arguments.suite == "cuda" and not gpus:
        print("Skipped: nvidia-smi lists no GPU.")
        return EXIT_SKIPPED
    with tempfile.TemporaryDirectory() as directory:
        output_directory = Path(directory)
        try:
            with (output_directory / "doctor.txt").open("w") as file:
                command = [arguments.prefix / "bin/hangwatch", "doctor"]
                subprocess.run(command, stdout=file, stderr=file)
            results = run_suite(arguments, output_directory)
            table = gpus + format_table(results)
            (output_directory / "table.txt").write_text(table)
            print(table, end="")
        finally:
            with tarfile.open(arguments.output, "x:gz") as archive:
                archive.add(output_directory, "gpu-results")
            print(f"The bundles, snapshots and logs are in {arguments.output}.", file=sys.stderr)
    return int(any(map(find_fault, results)))


sys.exit(main())
