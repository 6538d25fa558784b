"""The defaults of PyTorch's Flight Recorder, and its trigger through a pipe."""

import os
import pickle
import re
import time
from pathlib import Path

from runner import Runner

DUMP_TIMEOUT_S = 4


def get_variables(directory: Path) -> dict[str, str]:
    """Returns variables that confine NCCL to loopback, and the pipe and dumps to `directory`."""
    return {
        "NCCL_SOCKET_IFNAME": "lo",
        "NCCL_IB_DISABLE": "1",
        "HOME": str(directory),
        "XDG_CACHE_HOME": str(directory / ".cache"),
        "TORCH_NCCL_DEBUG_INFO_PIPE_FILE": str(directory / "trigger"),
    }


def trigger_dump(runner: Runner, directory: Path) -> None:
    """Writes to the pipe of rank 0 and reports the dump."""
    pipe = directory / "trigger0.pipe"
    runner.report(f"Flight Recorder pipe exists: {pipe.exists()}")
    if not pipe.exists():
        return
    start_time = time.monotonic()
    descriptor = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
    os.write(descriptor, b"1")
    os.close(descriptor)
    while (elapsed_s := time.monotonic() - start_time) < DUMP_TIMEOUT_S:
        time.sleep(0.05)
        for path in directory.rglob("*trace_rank_0"):
            try:
                entries = pickle.loads(path.read_bytes())["entries"]
            except (EOFError, pickle.UnpicklingError):
                continue  # The dump is incomplete.
            states = [(entry["collective_seq_id"], entry["state"]) for entry in entries[-4:]]
            runner.report(
                f"Flight Recorder dump: ~/{path.relative_to(directory)} after {elapsed_s:.2f} s, "
                f"{len(entries)} entries, last {states}"
            )
            return
    runner.report(f"Flight Recorder dump: none in {DUMP_TIMEOUT_S} s")


def measure_defaults(runner: Runner) -> None:
    directory = runner.build_directory / "flight-recorder"
    directory.mkdir()
    variables = get_variables(directory) | {"TORCH_CPP_LOG_LEVEL": "INFO", "NCCL_RAS_ENABLE": "0"}
    log_path = Path(runner.log_file.name)
    log_offset = log_path.stat().st_size
    with runner.start("torch_single_rank.py", str(directory / "store"), **variables) as program:
        program.wait_until_ready()
        trigger_dump(runner, directory)
    log = log_path.read_bytes()[log_offset:].decode(errors="replace")
    settings = dict(re.findall(r"(TORCH_\w+|TIMEOUT\(ms\)): (\w+)", log))
    runner.report(*(f"{name}: {value}" for name, value in settings.items()))
