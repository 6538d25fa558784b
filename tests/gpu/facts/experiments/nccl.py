"""Observes two NCCL ranks that share one GPU, through the phases of torch_rank.py."""

import contextlib
import os
import signal
import time
from collections import Counter

import procfs
from experiments import flight_recorder, nccl_memory, nccl_ras
from runner import Program, Runner


class Job:
    def __init__(self, runner: Runner, ranks: list[Program], ras_port: int) -> None:
        self.runner, self.ranks, self.ras_port = runner, ranks, ras_port
        for rank in ranks:
            rank.wait_until_ready()
        self.offsets = nccl_memory.read_offsets(ranks[0].pid)

    def advance(self, resumed_ranks: list[Program]) -> None:
        for rank in resumed_ranks:
            rank.resume()
        for rank in self.ranks:
            rank.wait_until_ready()

    def report_state(self, phase: str) -> None:
        for index, rank in enumerate(self.ranks):
            description = nccl_memory.describe_communicators(rank.pid, self.offsets)
            self.runner.report(f"{phase}: memory of rank {index}: {description}")
        nccl_ras.report_status(self.runner, phase, self.ras_port)


def report_stopped_rank(job: Job) -> None:
    """Stops rank 1. The caller ensures that no kernel is running."""
    os.kill(job.ranks[1].pid, signal.SIGSTOP)
    try:
        time.sleep(0.1)
        job.report_state("rank 1 stopped")
    finally:
        os.kill(job.ranks[1].pid, signal.SIGCONT)


def report_late_rank(job: Job) -> None:
    time.sleep(0.5)
    job.report_state("rank 1 late for 3 AllReduce")
    job.runner.log(nccl_ras.send_commands(job.ras_port, "STATUS")[0])
    for line, count in Counter(procfs.describe_threads(job.ranks[0].pid, 2)).items():
        job.runner.report(f"threads of the waiting rank: {count} x {line}")


def measure_two_ranks(runner: Runner) -> None:
    directory = runner.build_directory / "nccl"
    directory.mkdir()
    ports = [nccl_ras.find_free_port() for _ in range(2)]
    with contextlib.ExitStack() as stack:
        ranks = []
        for index, port in enumerate(ports):
            variables = flight_recorder.get_variables(directory) | {
                # NCCL rejects two ranks on one GPU unless they appear to be on different hosts.
                "NCCL_HOSTID": f"host-{index}",
                "NCCL_RAS_ADDR": f"{nccl_ras.HOST}:{port}",
                "TORCH_NCCL_TRACE_BUFFER_SIZE": "2000",
            }
            arguments = (str(index), str(directory / "store"))
            ranks.append(
                stack.enter_context(runner.start("torch_rank.py", *arguments, **variables))
            )
        # After a failure, both ranks must be released before either is awaited.
        for rank in ranks:
            stack.callback(rank.release)

        job = Job(runner, ranks, ports[0])
        runner.report(f"offsets: {job.offsets}")
        job.report_state("2 Broadcast, 5 AllReduce")
        job.advance(ranks)
        report_late_rank(job)
        flight_recorder.trigger_dump(runner, directory)
        job.advance([ranks[1]])
        job.report_state("rank 1 arrived")
        for phase in ("1 send", "1 AllReduce captured", "10 replays"):
            job.advance(ranks)
            job.report_state(phase)
        report_stopped_rank(job)
