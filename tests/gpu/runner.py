"""Runs scenarios under a private daemon, and collects their bundles, snapshots and logs."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from harness.product import Hangwatch
from harness.sandbox import Sandbox, descendants_of

from .results import Result
from .scenarios import Scenario

PROGRAM_DIRECTORY = Path(__file__).parent / "programs"
STARTUP_TIMEOUT_SECONDS = 70
# Added to a promise or a run time, so that a late answer is told from none.
MARGIN_SECONDS = 10


def compile_cuda(output_directory: Path) -> Path:
    program = output_directory / "cuda"
    options = ["-O2", "-g", "-lineinfo", "-std=c++20", "--Werror=all-warnings"]
    options += ["--compiler-options=-Wall,-Wextra,-Werror"]
    subprocess.run(["nvcc", *options, "-o", program, PROGRAM_DIRECTORY / "cuda.cu"], check=True)
    return program


class RunningScenario:
    """Its program warms up, prints "ready", and enters its case when it reads a line."""

    def __init__(self, hangwatch: Hangwatch, scenario: Scenario, cuda_program: Path | None):
        script = [sys.executable, PROGRAM_DIRECTORY / f"{scenario.program}_cases.py"]
        command = [cuda_program] if scenario.program == "cuda" else script
        self.hangwatch, self.scenario, self.result = hangwatch, scenario, Result(scenario)
        self.process = hangwatch.sandbox.start(
            *command, scenario.case, scenario.run_seconds, stdin=subprocess.PIPE, log=scenario.name
        )
        self.pids = {self.process.pid}
        self.start_time = 0.0

    def is_ready(self) -> bool:
        return "ready\n" in self.process.log.read_text(errors="replace")

    def release(self) -> None:
        if self.is_ready() and self.process.poll() is None:
            self.start_time = time.time()
            os.write(self.process.stdin.fileno(), b"\n")
        else:
            self.result.program_error = "did not start"

    def list_bundles(self) -> list[Path]:
        self.pids.update(descendants_of(self.process.pid))
        bundles = [path for pid in self.pids for path in self.hangwatch.bundles(pid)]
        return sorted(bundles, key=lambda path: path.stat().st_ctime)

    def is_due_for_dump(self) -> bool:
        scenario, elapsed = self.scenario, time.time() - self.start_time
        if not scenario.run_seconds:
            return bool(self.list_bundles()) or elapsed > scenario.promised_seconds + MARGIN_SECONDS
        return elapsed > scenario.run_seconds / 2

    def dump(self, output_directory: Path) -> None:
        path = output_directory / f"{self.scenario.name}.dump.tar.zst"
        snapshot = output_directory / f"{self.scenario.name}.snapshot"
        options = ["--output", path, "--snapshot", snapshot]
        dumped = self.hangwatch.run("dump", self.process.pid, *options)
        is_saved = dumped.returncode == 0
        self.result.dump_kind = (
            self.hangwatch.json("show", path)["verdict"]["kind"] if is_saved else "failed"
        )

    def finish(self, output_directory: Path) -> Result:
        scenario, result = self.scenario, self.result
        if scenario.run_seconds:
            remaining = self.start_time + scenario.run_seconds + 2 * MARGIN_SECONDS - time.time()
            try:
                self.process.wait(max(remaining, 0))
            except subprocess.TimeoutExpired:
                result.program_error = result.program_error or "did not end"
        if self.process.poll() or (self.process.poll() == 0 and not scenario.run_seconds):
            result.program_error = f"exited with status {self.process.returncode}"
        for index, path in enumerate(self.list_bundles()):
            shutil.copy(path, output_directory / f"{scenario.name}.unasked-{index}.tar.zst")
            if index == 0:
                result.report = self.hangwatch.json("show", path)
                result.detection_seconds = path.stat().st_ctime - self.start_time
        shutil.copy(self.process.log, output_directory / f"{scenario.name}.log")
        return result


def run_phase(
    prefix: Path, scenarios: list[Scenario], cuda_program: Path | None, output_directory: Path
) -> list[Result]:
    with Sandbox() as sandbox:
        # The host's variables say where its drivers and tools are.
        sandbox.env = {**os.environ, **sandbox.env, "PATH": os.environ["PATH"]}
        hangwatch = Hangwatch(SimpleNamespace(prefix=prefix), sandbox)
        daemon = hangwatch.start_daemon(bus=False)
        running = [RunningScenario(hangwatch, scenario, cuda_program) for scenario in scenarios]
        deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
        while time.monotonic() < deadline and not all(
            one.is_ready() or one.process.poll() is not None for one in running
        ):
            time.sleep(0.1)
        for one in running:
            one.release()

        pending = [one for one in running if not one.result.program_error]
        while pending:
            time.sleep(0.1)
            for one in [one for one in pending if one.is_due_for_dump()]:
                one.dump(output_directory)
                pending.remove(one)
        results = [one.finish(output_directory) for one in running]
        with (output_directory / "hangwatchd.log").open("ab") as log:
            log.write(daemon.log.read_bytes())
        return results
