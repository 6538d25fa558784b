"""What NVML reports for each state of a stream, and how long its calls take."""

import ctypes
import statistics
import time
from collections import defaultdict

from runner import Runner

MAX_ENTRY_COUNT = 256
# Longer than NVML's longest sampling period, which is 1 s.
SETTLE_TIME_S = 1.2


class ProcessInfo(ctypes.Structure):
    _fields_ = [
        ("pid", ctypes.c_uint),
        ("memory_size", ctypes.c_ulonglong),
        ("instance_ids", ctypes.c_uint * 2),
    ]


class ProcessSample(ctypes.Structure):
    _fields_ = [
        ("pid", ctypes.c_uint),
        ("timestamp_us", ctypes.c_ulonglong),
        ("sm_percent", ctypes.c_uint),
        ("other_percents", ctypes.c_uint * 3),
    ]


class Device:
    """NVML's device 0. It records the latency of each call."""

    def __init__(self) -> None:
        self.library = ctypes.CDLL("libnvidia-ml.so.1")
        self.latencies_ms: dict[str, list[float]] = defaultdict(list)
        self.handle = ctypes.c_void_p()
        if result := self.call("nvmlInit_v2"):
            raise RuntimeError(f"nvmlInit_v2 returned {result}")
        self.call("nvmlDeviceGetHandleByIndex_v2", 0, ctypes.byref(self.handle))

    def call(self, name: str, *arguments: object) -> int:
        start_time = time.perf_counter()
        result = getattr(self.library, name)(*arguments)
        self.latencies_ms[name].append(1000 * (time.perf_counter() - start_time))
        return result

    def get_utilization(self) -> str:
        rates = (ctypes.c_uint * 2)()
        result = self.call("nvmlDeviceGetUtilizationRates", self.handle, rates)
        return f"result {result}" if result else f"GPU {rates[0]}%, memory {rates[1]}%"

    def list_processes(self) -> list[int]:
        count, entries = ctypes.c_uint(MAX_ENTRY_COUNT), (ProcessInfo * MAX_ENTRY_COUNT)()
        name = "nvmlDeviceGetComputeRunningProcesses_v3"
        if result := self.call(name, self.handle, ctypes.byref(count), entries):
            raise RuntimeError(f"{name} returned {result}")
        return [entry.pid for entry in entries[: count.value]]

    def get_process_utilization(self, pid: int, start_time: float) -> str:
        count, samples = ctypes.c_uint(MAX_ENTRY_COUNT), (ProcessSample * MAX_ENTRY_COUNT)()
        start_us = ctypes.c_ulonglong(int(start_time * 1e6))
        name = "nvmlDeviceGetProcessUtilization"
        if result := self.call(name, self.handle, samples, ctypes.byref(count), start_us):
            return f"result {result}"
        return str([sample.sm_percent for sample in samples[: count.value] if sample.pid == pid])


def report_states(runner: Runner, device: Device, pids: dict[str, int]) -> None:
    time.sleep(SETTLE_TIME_S)
    start_time = time.time()
    time.sleep(SETTLE_TIME_S)
    for state, pid in pids.items():
        runner.report(
            f"{state}: {device.get_utilization()}, listed {pid in device.list_processes()}, "
            f"process SM% {device.get_process_utilization(pid, start_time)}"
        )


def measure_utilization(runner: Runner) -> None:
    device = Device()
    try:
        for state in ("idle", "kernel", "value-wait", "host-function"):
            with runner.start("hold-state", state) as program:
                program.wait_until_ready()
                report_states(runner, device, {state: program.pid})
        with runner.start("hold-state", "idle") as idle:
            idle.wait_until_ready()
            with runner.start("hold-state", "kernel") as busy:
                busy.wait_until_ready()
                pids = {"idle beside kernel": idle.pid, "kernel beside idle": busy.pid}
                report_states(runner, device, pids)
    finally:
        device.call("nvmlShutdown")
    for name, values in device.latencies_ms.items():
        runner.report(
            f"{name}: median {statistics.median(values):.3f} ms, "
            f"maximum {max(values):.3f} ms, {len(values)} calls"
        )
