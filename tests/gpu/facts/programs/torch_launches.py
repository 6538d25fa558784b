"""Launches kernels through PyTorch's libraries, for the interposer.

Each operation runs three times: to warm up, for the profiler's kernel count, and as a step.
"""

from collections.abc import Callable

import torch
import triton
import triton.language as tl


@triton.jit
def store_one(pointer: tl.tensor) -> None:
    tl.store(pointer, 1.0)


def run_step(name: str, operation: Callable[[], object]) -> None:
    operation()
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        operation()
        torch.cuda.synchronize()
    kernels = [
        event
        for event in profile.events()
        if event.device_type == torch.autograd.DeviceType.CUDA
        and not event.name.startswith(("Memset", "Memcpy"))
    ]
    print(f"step {name}, {len(kernels)} in the profile", flush=True)
    operation()
    print("end", flush=True)


def main() -> None:
    matrix = torch.ones(1024, 1024, device="cuda")
    half = matrix.bfloat16()
    image = half.view(4, 64, 64, 64)
    weight = torch.ones(64, 64, 3, 3, device="cuda", dtype=torch.bfloat16)
    functional = torch.nn.functional
    compiled = torch.compile(lambda tensor: tensor.sin() + 1)
    run_step("ATen", lambda: matrix + 1)
    run_step("cuBLAS fp32", lambda: matrix @ matrix)
    run_step("cuBLAS bf16", lambda: half @ half)
    run_step("cuDNN convolution", lambda: functional.conv2d(image, weight))
    run_step("attention", lambda: functional.scaled_dot_product_attention(image, image, image))
    run_step("cuFFT", lambda: torch.fft.rfft(matrix))
    run_step("Triton", lambda: store_one[(1,)](matrix))
    run_step("ATen through NVRTC", lambda: torch.special.i1(matrix))
    run_step("torch.compile", lambda: compiled(matrix))


if __name__ == "__main__":
    main()
