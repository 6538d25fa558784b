"""Interpreters and tools from conda-forge, where micromamba is at hand."""

import fcntl
import shutil
import subprocess

from .product import ROOT

SYSTEM = "/usr/bin/python3"
SCRIPTS = ROOT / "tests/programs/scripts.py"


def conda_program(name, package):
    """Installs it, unless that has been done. None if it cannot be installed."""
    prefix = ROOT / "build/conda" / package.replace("=", "-")
    program = prefix / "bin" / name
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with open(prefix.parent / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not program.exists() and shutil.which("micromamba"):
            command = ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", package]
            subprocess.run(command, capture_output=True)
    return program if program.exists() else None
