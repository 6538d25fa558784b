"""A small PyTorch training loop, healthy and stuck."""

import multiprocessing
import threading

import torch
import triton
import triton.language as tl
from protocol import CASE, RUN_SECONDS, repeat_step, wait_for_release

BATCH_SIZE = 64
WIDTH = 512


@triton.jit(do_not_specialize=["milliseconds"])
def spin_for(output, milliseconds):
    now = tl.extra.cuda.globaltimer()
    deadline = now + milliseconds.to(tl.int64) * 1000000
    while now < deadline:
        now = tl.extra.cuda.globaltimer()
    tl.store(output, 1.0)


class Samples(torch.utils.data.Dataset):
    def __init__(self) -> None:
        self.should_block = multiprocessing.RawValue("b", 0)
        self.cache_lock = threading.Lock()

    def __len__(self) -> int:
        return 1 << 30

    def __getitem__(self, index: int) -> torch.Tensor:
        with self.cache_lock:
            if self.should_block.value:
                self.cache_lock.acquire()
            return torch.full((WIDTH,), index % 7 / 7)


def lock_in_order(first: threading.Lock, second: threading.Lock, barrier: threading.Barrier):
    with first:
        barrier.wait()
        second.acquire()


def read_loss_behind_kernel(loss: torch.Tensor, seconds: float) -> float:
    spin_for[(1,)](loss, int(seconds * 1000))
    return loss.item()


def main() -> None:
    samples = Samples()
    worker_count = 2 if "loader" in CASE else 0
    batches = iter(
        torch.utils.data.DataLoader(samples, BATCH_SIZE, num_workers=worker_count, pin_memory=True)
    )
    layers = [torch.nn.Linear(WIDTH, WIDTH), torch.nn.ReLU(), torch.nn.Linear(WIDTH, WIDTH)]
    model = torch.nn.Sequential(*layers).cuda()
    optimizer = torch.optim.Adam(model.parameters())

    def run_step() -> float:
        batch = next(batches).cuda(non_blocking=True)
        loss = torch.nn.functional.mse_loss(model(batch), batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    loss = torch.zeros(1, device="cuda")
    if CASE == "stuck-kernel":
        read_loss_behind_kernel(loss, 0.001)
    repeat_step(run_step, 2)
    wait_for_release()
    if CASE == "stuck-kernel":
        read_loss_behind_kernel(loss, RUN_SECONDS)
    elif CASE == "lock-order":
        first, second, barrier = threading.Lock(), threading.Lock(), threading.Barrier(2)
        threading.Thread(target=lock_in_order, args=(second, first, barrier)).start()
        lock_in_order(first, second, barrier)
    elif CASE == "stuck-loader":
        samples.should_block.value = 1
        repeat_step(run_step, 60)
    else:
        repeat_step(run_step, RUN_SECONDS)


if __name__ == "__main__":
    main()
