"""Jobs of several ranks: real ones, and bundles made up for those too large or odd to run."""

import ctypes
import io
import json
import re
import tarfile

from .sandbox import wait_for

MPI_ENV = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_mpi_yield_when_idle": "1",
}


def mpi_env(sandbox):
    return {**MPI_ENV, "OMPI_MCA_btl_vader_backing_directory": str(sandbox.folder)}


def await_ranks(log, count=4):
    """The pid of each rank, once all have written "reached RANK PID"."""

    def reached():
        found = re.findall(r"reached (\d+) (\d+)\n", log.read_text() if log.exists() else "")
        return len(found) == count and {int(rank): int(pid) for rank, pid in found}

    try:
        return wait_for(reached, "the ranks")
    except AssertionError as error:
        raise AssertionError(f"{error}\n{log.read_text()}") from None


def start_mpi(sandbox, *command, env=None):
    env = {**mpi_env(sandbox), **(env or {})}
    job = sandbox.start("mpirun", "--oversubscribe", "-n", 4, *command, env=env)
    job.ranks = await_ranks(job.log)
    return job


def blamed(merged):
    return [culprit["rank"] for culprit in merged["verdict"]["culprits"]]


def get_outcome(merged):
    """The rule, the kind and the culprits' ranks."""
    return merged["verdict"]["rule"], merged["verdict"]["kind"], blamed(merged)


def get_stacks(merged):
    """Maps each group's ranks, such as "0-1,3", to its functions, outermost first."""

    def walk(branches, callers):
        for branch in branches:
            functions = callers + [frame["function"] for frame in branch["frames"]]
            if not branch["branches"]:
                yield branch["ranks"], functions
            yield from walk(branch["branches"], functions)

    return dict(walk(merged["tree"], []))


def frame(function, module="train", line=None, **more):
    file = "/src/train.c" if line else None
    return {"function": function, "module": module, "file": file, "line": line, **more}


def thread(*frames, tid=1, syscall="futex", **more):
    """`frames` run outermost first."""
    return {"tid": tid, "syscall": {"name": syscall}, "frames": frames[::-1], **more}


def report(rank, threads, size=4, pid=None, second=0, parents=(), verdict=None, **job):
    return {
        "format": 1,
        "time": f"2027-01-02T10:{second // 60:02}:{second % 60:02}Z",
        "process": {
            "pid": pid or 1000 + rank,
            "parents": [{"pid": parent} for parent in parents],
            "job": {"launcher": "open-mpi", "rank": rank, "world_size": size, **job},
        },
        "verdict": {"kind": "none", "summary": "It is idle.", "working": False, **(verdict or {})},
        "threads": threads,
        "system": {"host": f"node{rank // 8}"},
    }


def _compress(data):
    zstd = ctypes.CDLL("libzstd.so.1")
    packed = ctypes.create_string_buffer(len(data) + 1024)
    room, length = ctypes.c_size_t(len(packed)), ctypes.c_size_t(len(data))
    return packed[: zstd.ZSTD_compress(packed, room, data, length, 1)]


def write_bundle(path, members):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.USTAR_FORMAT) as tar:
        for name, text in members.items():
            data, entry = text.encode(), tarfile.TarInfo(name)
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    path.write_bytes(_compress(archive.getvalue()))


def write_reports(folder, reports):
    folder.mkdir(parents=True, exist_ok=True)
    for index, contents in enumerate(reports):
        write_bundle(folder / f"{index}.tar.zst", {"report.json": json.dumps(contents)})
    return folder
