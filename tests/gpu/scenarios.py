"""The programs of the hardware suite, and the right answer for each."""

from dataclasses import dataclass

# How long a stuck kernel runs: past `long-wait`, after which it ends by itself.
STUCK_KERNEL_SECONDS = 72
HEALTHY_SECONDS = 20


@dataclass(frozen=True)
class Scenario:
    program: str
    case: str
    # The right verdicts; empty for a healthy program, which must get no bundle.
    kinds: tuple[str, ...] = ()
    promised_seconds: float = 0
    # Must be on the stack of one of the verdict's culprits.
    function: str = ""
    # When the program ends by itself; 0 if it has no kernel running and must be killed.
    run_seconds: float = 0

    @property
    def name(self) -> str:
        return f"{self.program}-{self.case}"


def make_healthy(program: str, case: str, run_seconds: float = HEALTHY_SECONDS) -> Scenario:
    return Scenario(program, case, run_seconds=run_seconds)


def make_stuck_kernel(program: str, case: str, function: str) -> Scenario:
    return Scenario(program, case, ("gpu-wait",), 62, function, STUCK_KERNEL_SECONDS)


# A phase's scenarios run together. They are grouped by what they do to the device, since the
# verdict depends on whether that is busy.
CUDA_PHASES = [
    [
        make_healthy("cuda", "steps"),
        make_healthy("cuda", "blocking-steps"),
        make_healthy("cuda", "graph-steps"),
        make_healthy("cuda", "deep-queue"),
        make_healthy("cuda", "long-kernel"),
        make_healthy("cuda", "polled-long-kernel"),
        make_healthy("cuda", "idle-context"),
        make_healthy("pytorch", "training"),
        make_healthy("pytorch", "training-with-loader"),
        make_healthy("jax", "training"),
    ],
    [
        Scenario("cuda", "mutex-order", ("deadlock",), 2.5, "lock_in_order"),
        Scenario("cuda", "lost-signal", ("deadlock",), 5, "wait_for_lost_signal"),
        Scenario("cuda", "host-spin", ("spin",), 5, "spin_on_host"),
        Scenario("cuda", "host-function-lock", ("deadlock", "gpu-wait"), 5, "block_host_function"),
        Scenario("pytorch", "lock-order", ("deadlock",), 5, "lock_in_order"),
        Scenario("pytorch", "stuck-loader", ("deadlock", "blocked"), 5, "__getitem__"),
        Scenario("jax", "callback-lock", ("deadlock", "gpu-wait"), 5, "block_callback"),
    ],
    [
        make_stuck_kernel("cuda", "synchronize", "synchronize_behind_kernel"),
        make_stuck_kernel("cuda", "yielding-synchronize", "synchronize_behind_kernel"),
        make_stuck_kernel("cuda", "blocking-synchronize", "synchronize_behind_kernel"),
        make_stuck_kernel("cuda", "copy", "copy_behind_kernel"),
        make_stuck_kernel("cuda", "free", "free_behind_kernel"),
        make_stuck_kernel("cuda", "full-queue", "launch_behind_kernel"),
        make_stuck_kernel("cuda", "graph", "synchronize_behind_graph"),
        make_stuck_kernel("cuda", "query", "poll_behind_kernel"),
        make_stuck_kernel("pytorch", "stuck-kernel", "read_loss_behind_kernel"),
    ],
]

OPENCL_PHASES = [
    [
        make_healthy("opencl", "steps", run_seconds=5),
        Scenario("opencl", "unset-event", ("gpu-wait",), 5, "finish_behind_event"),
    ],
]

SUITES = {"cuda": CUDA_PHASES, "opencl": OPENCL_PHASES}
