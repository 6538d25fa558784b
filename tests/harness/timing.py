"""Times whole commands, for the benchmarks."""

import statistics
import subprocess
import time
from pathlib import Path

QUIET = {"capture_output": False, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def milliseconds(sandbox, *command, user=None, runs=25):
    """The median of as many runs as fit in two seconds, and of at least three."""
    times = []
    while len(times) < 3 or (sum(times) < 2 and len(times) < runs):
        # Back to back, each run would wait for the kernel to finish unloading the last one's BPF.
        time.sleep(0.1)
        start = time.perf_counter()
        # With a timeout, Python would poll for the exit.
        sandbox.run(*command, user=user, check=True, timeout=None, **QUIET)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def _family(pid):
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in children.read_text().split():
            yield from _family(child)
    yield pid


def _proportional_kilobytes(pid):
    fields = Path(f"/proc/{pid}/smaps_rollup").read_text().partition("\nPss:")[2].split()
    return int(fields[0]) if fields else 0


def peak_megabytes(sandbox, *command):
    """The most that the command's processes held together; shared pages count in shares."""
    process, peak = sandbox.start(*command), 0
    while process.poll() is None:
        try:
            peak = max(peak, sum(map(_proportional_kilobytes, list(_family(process.pid)))))
        except OSError:
            continue
    return peak / 1000


def get_cpu_seconds(pid):
    """That of its threads, to the nanosecond, and that of the workers which it has reaped."""
    own = time.clock_gettime((~pid << 3) | 2)
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return own + (int(fields[13]) + int(fields[14])) / 100


def cpu_share(pid, seconds):
    before = get_cpu_seconds(pid)
    time.sleep(seconds)
    return (get_cpu_seconds(pid) - before) / seconds
