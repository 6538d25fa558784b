"""Reads the memory, mappings and threads of a child process."""

import os
import re
import struct
import time
from pathlib import Path


def read_values(pid: int, address: int, layout: str) -> tuple[int, ...]:
    """Reads `address` through /proc/PID/mem and unpacks it with the struct format `layout`."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return struct.unpack(layout, os.pread(memory.fileno(), struct.calcsize(layout), address))


def describe_mapping(pid: int, address: int) -> str:
    pattern = r"^(\w+)-(\w+) (\S+) \S+ \S+ \d+ *([^\n]*)\n.*?^VmFlags: ([^\n]*)"
    smaps = Path(f"/proc/{pid}/smaps").read_text()
    for start, end, permissions, path, flags in re.findall(pattern, smaps, re.M | re.S):
        if int(start, 16) <= address < int(end, 16):
            return f"{permissions} {path or 'anonymous'}, VmFlags {flags.strip()}"
    return "unmapped"


def find_library(pid: int, name: str) -> tuple[str, int]:
    """Returns the path and load address of the first mapping whose path contains `name`."""
    for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
        if name in line:
            return line.split(maxsplit=5)[5], int(line.split("-")[0], 16)
    raise LookupError(f"process {pid} does not map {name}")


def read_counters(task: Path) -> tuple[int, int]:
    """Returns a thread's voluntary context switches and its CPU time in clock ticks."""
    switches = re.search(r"^voluntary_ctxt_switches:\s+(\d+)", (task / "status").read_text(), re.M)
    fields = (task / "stat").read_text().rpartition(")")[2].split()
    return int(switches[1]), int(fields[11]) + int(fields[12])


def describe_threads(pid: int, duration_s: float) -> list[str]:
    """Returns each thread's name, wait, wake rate and CPU use over `duration_s`."""
    tasks = sorted(Path(f"/proc/{pid}/task").iterdir(), key=lambda task: int(task.name))
    initial_counters = [read_counters(task) for task in tasks]
    time.sleep(duration_s)
    descriptions = []
    for task, (initial_switches, initial_ticks) in zip(tasks, initial_counters):
        switches, ticks = read_counters(task)
        name = "main" if task.name == str(pid) else (task / "comm").read_text().strip()
        system_call = (task / "syscall").read_text().split()[:4]
        wait = "running"
        if system_call != ["running"]:
            wait = f"system call {system_call[0]}(_, {', '.join(system_call[2:])})"
        cpu_percent = 100 * (ticks - initial_ticks) / os.sysconf("SC_CLK_TCK") / duration_s
        wake_rate = (switches - initial_switches) / duration_s
        descriptions.append(f"{name}: {wait}, {wake_rate:.1f} wakes/s, CPU {cpu_percent:.0f}%")
    return descriptions
