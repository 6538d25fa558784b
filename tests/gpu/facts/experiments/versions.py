"""The hardware and software that the results apply to."""

import importlib.metadata
import os
import platform
import subprocess

from runner import Runner


def report_versions(runner: Runner) -> None:
    runner.report(f"host: Linux {platform.release()}, {platform.machine()}, {os.cpu_count()} CPUs")
    query = ["nvidia-smi", "--query-gpu=name,driver_version,persistence_mode", "--format=csv"]
    runner.report("GPU: " + subprocess.check_output(query, text=True).splitlines()[1])
    compiler = subprocess.check_output(["nvcc", "--version"], text=True)
    runner.report("nvcc: " + compiler.splitlines()[-2])
    for package in importlib.metadata.distributions():
        if package.name.startswith(("nvidia-nccl", "nvidia-cublas", "nvidia-cudnn")) or (
            package.name in ("torch", "triton")
        ):
            runner.report(f"{package.name}: {package.version}")
