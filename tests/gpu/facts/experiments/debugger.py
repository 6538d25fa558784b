"""The duration and output of a cuda-gdb attach to a process with a running kernel."""

import subprocess
import time

from runner import Runner


def run_debugger(pid: int) -> str:
    command = ["cuda-gdb", "-nx", "-p", str(pid), "-batch"]
    command += ["-iex", "set debuginfod enabled off", "-ex", "info cuda kernels"]
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as debugger:
        try:
            return debugger.communicate()[0].decode(errors="replace")
        finally:
            # After a timeout, SIGTERM lets the debugger detach and resume the GPU.
            debugger.terminate()


def measure_attach(runner: Runner) -> None:
    for state in ("kernel", "graph"):
        with runner.start("hold-state", state) as program:
            program.wait_until_ready()
            start_time = time.monotonic()
            output = run_debugger(program.pid)
            runner.report(f"{state}: duration {time.monotonic() - start_time:.1f} s")
            runner.log(output)
            rows = [" ".join(line.split()) for line in output.splitlines() if " Active " in line]
            runner.report(f"{state}: rows {rows}")
            runner.report(f"{state}: exit status after detach {program.wait_for_exit()}")
