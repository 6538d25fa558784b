"""Runs more collectives than Flight Recorder's buffer holds, in a group of one rank."""

import select
import sys

import torch
import torch.distributed as dist


def main() -> None:
    tensor = torch.zeros(1, device="cuda")
    dist.init_process_group("nccl", init_method=f"file://{sys.argv[1]}", rank=0, world_size=1)
    for _ in range(2500):
        dist.all_reduce(tensor)
    torch.cuda.synchronize()
    print("ready", flush=True)
    select.select([0], [], [], 15)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
