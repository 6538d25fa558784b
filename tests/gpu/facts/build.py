"""Compiles the programs in programs/."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from runner import SOURCE_DIRECTORY

C_FLAGS = ["-std=gnu2x", "-O2", "-Wall", "-Wextra", "-shared", "-fPIC"]
CUDA_FLAGS = ["-std=c++20", "-O2", "-arch=native"]


def compile_program(source: Path, build_directory: Path) -> str:
    """Returns an error message, or an empty string on success."""
    if source.suffix == ".c":
        command = ["gcc", *C_FLAGS, source, "-o", build_directory / f"{source.stem}.so"]
    else:
        command = ["nvcc", *CUDA_FLAGS, source, "-o", build_directory / source.stem]
        # initialization.cu observes the loading of the driver, so it must not link it.
        command += [] if source.stem == "initialization" else ["-lcuda"]
    try:
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"{source.name}: {error}"
    return f"{source.name}: {result.stderr}" if result.returncode else ""


def compile_programs(build_directory: Path) -> list[str]:
    """Returns the error messages."""
    sources = [path for path in SOURCE_DIRECTORY.iterdir() if path.suffix in (".c", ".cu")]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        errors = pool.map(lambda source: compile_program(source, build_directory), sources)
        return [error for error in errors if error]
