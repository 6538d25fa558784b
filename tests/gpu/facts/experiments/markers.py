"""Whether another process can read the values that the GPU writes to host memory."""

import ctypes
import os
import time

import procfs
from runner import Runner


def read_with_process_vm_readv(pid: int, address: int) -> int:
    value = ctypes.c_uint32()
    iovec = ctypes.c_size_t * 2
    local, remote = iovec(ctypes.addressof(value), 4), iovec(address, 4)
    count, flags = ctypes.c_ulong(1), ctypes.c_ulong(0)
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.process_vm_readv(pid, local, count, remote, count, flags) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return value.value


def read_with_proc_mem(pid: int, address: int) -> int:
    return procfs.read_values(pid, address, "I")[0]


def measure_visibility(runner: Runner) -> None:
    with runner.start("marker-memory") as program:
        lines = program.wait_until_ready()
        time.sleep(0.1)
        for name, host_address, device_address in map(str.split, lines):
            address = int(host_address, 16)
            runner.report(
                f"{name} mapping: {procfs.describe_mapping(program.pid, address)}",
                f"{name} device address equals host address: {device_address == host_address}",
            )
            for read in (read_with_proc_mem, read_with_process_vm_readv):
                try:
                    result = str(read(program.pid, address))
                except OSError as error:
                    result = error.strerror
                runner.report(f"{name} during the kernel, {read.__name__}: {result}")
        runner.report(*program.read_remaining_lines())
