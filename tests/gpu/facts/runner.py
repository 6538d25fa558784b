"""Starts an experiment's programs and records its results."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

SOURCE_DIRECTORY = Path(__file__).resolve().parent / "programs"
# Longer than any kernel and than the ranks' collective timeout, so no kill interrupts a kernel.
EXIT_TIMEOUT_S = 25


class Program:
    """A child process that prints "ready" in each state to observe, and resumes on input."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process
        self.pid = process.pid

    def wait_until_ready(self) -> list[str]:
        """Returns the lines that precede "ready"."""
        lines = []
        for line in self.process.stdout:
            if line == "ready\n":
                return lines
            lines.append(line.rstrip())
        raise RuntimeError(f"{self.process.args} ended its output before it was ready: {lines}")

    def resume(self) -> None:
        self.process.stdin.write("\n")
        self.process.stdin.flush()

    def read_remaining_lines(self) -> list[str]:
        self.release()
        return self.process.stdout.read().splitlines()

    def release(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()

    def wait_for_exit(self) -> int:
        self.release()
        try:
            return self.process.wait(EXIT_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            self.process.kill()
            return self.process.wait()


@dataclass
class Runner:
    experiment_name: str
    build_directory: Path
    facts_file: TextIO
    log_file: TextIO

    def report(self, *lines: str) -> None:
        for line in lines:
            for file in (sys.stdout, self.facts_file):
                print(f"{self.experiment_name}: {line}", file=file, flush=True)

    def log(self, text: str) -> None:
        print(f"--- {self.experiment_name}: {text}", file=self.log_file, flush=True)

    @contextlib.contextmanager
    def start(self, name: str, *arguments: str, **variables: str) -> Iterator[Program]:
        """Starts the program `name` from programs/, with `variables` added to its environment."""
        if name.endswith(".py"):
            command = [sys.executable, str(SOURCE_DIRECTORY / name)]
        else:
            command = [str(self.build_directory / name)]
        self.log(" ".join([name, *arguments]))
        process = subprocess.Popen(
            [*command, *arguments],
            env=os.environ | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log_file,
            text=True,
        )
        program = Program(process)
        try:
            yield program
        finally:
            if exit_status := program.wait_for_exit():
                self.report(f"error: {name} exited with status {exit_status}")

    def run(self, name: str, *arguments: str, **variables: str) -> list[str]:
        with self.start(name, *arguments, **variables) as program:
            return program.read_remaining_lines()
