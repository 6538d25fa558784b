"""Reads NCCL's communicators from a process, with offsets from the library's DWARF."""

import re
import subprocess

import procfs

FIELD_LAYOUTS = {
    "startMagic": "Q",
    "commHash": "Q",
    "rank": "i",
    "nRanks": "i",
    "asyncResult": "i",
    "seqNumber": "5Q",
    "opCount": "Q",
    "collOpCount": "Q",
}


def read_offsets(pid: int) -> dict[str, int]:
    """Returns the offsets of the table's symbols in the library, and of the fields in ncclComm."""
    expressions = {name: name for name in ("ncclComms", "nNcclComms")}
    expressions |= {name: f"((struct ncclComm *)0)->{name}" for name in FIELD_LAYOUTS}
    command = ["cuda-gdb", "-nx", "-batch", procfs.find_library(pid, "libnccl.so")[0]]
    for name, expression in expressions.items():
        command += ["-ex", f'printf "{name}=%lu\\n", &{expression}']
    output = subprocess.check_output(command, text=True)
    return {name: int(value) for name, value in re.findall(r"^(\w+)=(\d+)$", output, re.M)}


def describe_communicators(pid: int, offsets: dict[str, int]) -> str:
    load_address = procfs.find_library(pid, "libnccl.so")[1]
    (table,) = procfs.read_values(pid, load_address + offsets["ncclComms"], "P")
    (slot_count,) = procfs.read_values(pid, load_address + offsets["nNcclComms"], "i")
    descriptions = [f"{slot_count} slots"]
    for communicator in filter(None, procfs.read_values(pid, table, f"{slot_count}P")):
        fields = []
        for name, layout in FIELD_LAYOUTS.items():
            values = procfs.read_values(pid, communicator + offsets[name], layout)
            format_value = hex if name in ("startMagic", "commHash") else str
            fields.append(f"{name}={','.join(map(format_value, values))}")
        descriptions.append(" ".join(fields))
    return "; ".join(descriptions)
