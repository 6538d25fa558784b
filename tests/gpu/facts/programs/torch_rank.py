"""One of two NCCL ranks. It pauses after each phase, so that the runner can observe it."""

import datetime
import os
import select
import sys

import torch
import torch.distributed as dist

# A late rank arrives after this time even if the runner is gone.
LATE_TIMEOUT_S = 12
IDLE_TIMEOUT_S = 40


def pause(timeout_s: float) -> None:
    print("ready", flush=True)
    if select.select([0], [], [], timeout_s)[0]:
        os.read(0, 1)


def finish_phase() -> None:
    torch.cuda.synchronize()
    pause(IDLE_TIMEOUT_S)


def main() -> None:
    rank, store_path = int(sys.argv[1]), sys.argv[2]
    tensor = torch.zeros(1024, device="cuda")
    dist.init_process_group(
        "nccl",
        init_method=f"file://{store_path}",
        rank=rank,
        world_size=2,
        timeout=datetime.timedelta(seconds=20),
        device_id=torch.device("cuda", 0),
    )
    for _ in range(2):
        dist.broadcast(tensor, 0)
    for _ in range(5):
        dist.all_reduce(tensor)
    finish_phase()

    if rank == 1:
        pause(LATE_TIMEOUT_S)
    for _ in range(3):
        dist.all_reduce(tensor)
    if rank == 0:
        print("ready", flush=True)
    finish_phase()

    (dist.send if rank == 0 else dist.recv)(tensor, 1 - rank)
    finish_phase()

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        dist.all_reduce(tensor)
    finish_phase()

    for _ in range(10):
        graph.replay()
    finish_phase()

    # NCCL does not destroy a communicator while a graph refers to it.
    graph.reset()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
