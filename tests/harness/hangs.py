"""The hangs that the daemon must catch unasked, and the right answer to each."""

from dataclasses import dataclass, field

from . import displays
from .product import culprits, prose
from .programs import Program
from .recording import record_snapshot


@dataclass
class Hang:
    test_program: str  # "PROGRAM SCENARIO [ARGUMENT]"
    kind: str
    rule: str | tuple  # Several, if either of two clients may be the first to notice it.
    seconds: float = 5  # By when the bundle is promised.
    says: tuple = ()
    names: tuple = ()  # Said only if the test program has symbols.
    # "test program", "server", or "culprit" for the process that the test program blames.
    filed_under: str = "test_program"
    server: object = None
    preload: str = None
    env: dict = field(default_factory=dict)
    bystander: str = None  # A client that is connected first, and must be listed as waiting.
    is_busy: bool = False

    @property
    def name(self):
        server = [self.server.__name__.removeprefix("start_")] if self.server else []
        return "-".join(server + self.test_program.split()[:2])


def proven(test_program, rule="wait-cycle", **details):
    return Hang(test_program, "deadlock", rule, 2.5, **details)


def in_server(server, test_program, kind, **details):
    details = {"is_busy": kind == "spin", **details}
    rule = "server-spin" if kind == "spin" else "server-not-serving"
    return Hang(test_program, kind, rule, 2.5, filed_under="server", server=server, **details)


def spin(scenario, **details):
    return Hang(f"spins {scenario}", "spin", "spin", is_busy=True, **details)


XORG = displays.start_xorg
BOTH_LOCKS = ("scene_lock", "texture_lock")

HANGS = [
    in_server(
        XORG,
        "x11 make-server-spin",
        "spin",
        says=("SIGALRM", "libfaulty-driver.so"),
        names=("wait_for_ring",),
        bystander="x11 round-trips",
    ),
    in_server(displays.start_xvfb, "x11 make-server-spin", "spin"),
    in_server(XORG, "x11 make-server-repeat-ioctl", "spin", says=("ioctl 0x541b on /dev/ptmx",)),
    in_server(XORG, "x11 make-server-restart-ioctl", "gpu-wait", says=("keeps restarting ioctl",)),
    in_server(XORG, "x11 make-server-sleep", "deadlock", names=("wait_for_fence",)),
    in_server(displays.start_weston, "wayland make-compositor-spin", "spin", names=("walk_views",)),
    Hang(
        "x11 grab-and-block",
        "blocked",
        ("server-grabbed", "blocked-by-grab"),
        server=XORG,
        says=("grab",),
        bystander="x11 round-trips",
    ),
    proven(
        "x11 grab-and-wait-for-client",
        ("wait-cycle", "grab-cycle"),
        server=XORG,
        says=("grabbed by",),
    ),
    Hang(
        "locks lost-task",
        "deadlock",
        "no-waker",
        says=("condition variable",),
        names=("task_done",),
    ),
    Hang("locks lost-post", "deadlock", "no-waker"),
    Hang("locks short-barrier", "deadlock", "no-waker", says=("barrier",)),
    *(
        Hang(
            f"futex-vectors {scenario}",
            "deadlock",
            "no-waker",
            says=("or 2 more",),
            names=("futex frame_ready",),
        )
        for scenario in ("lost-wake-up", "lost-wake-up-with-retries", "private-flag")
    ),
    spin("starpu-tag"),
    proven("locks mutex-order", names=BOTH_LOCKS),
    proven("locks recursive-mutex-order", names=BOTH_LOCKS),
    proven("locks robust-mutex-order", names=BOTH_LOCKS),
    proven("locks inheriting-mutex-order", names=BOTH_LOCKS),
    proven("locks rwlock-order", names=("scene_rwlock", "texture_rwlock")),
    proven("locks stdio-lock-order", says=("stdio",)),
    proven("locks join-holding-mutex", says=("join",)),
    proven("join-states join-holding-mutex", says=("join",)),
    Hang("locks read-lock-upgrade", "deadlock", "no-waker", says=("held for reading",)),
    proven("locks handler-locks", says=("holds itself", "SIGSEGV")),
    proven("locks handler-allocates", says=("malloc's lock", "SIGABRT")),
    proven("locks handler-formats-time", says=("holds itself", "SIGSEGV")),
    proven("io-rings deadlock-beside-loop", says=("holds itself",), names=("buffer_lock",)),
    proven("locks owner-exited", "lock-owner-gone", says=("has exited",)),
    proven(
        "processes fork-with-lock-held", "lock-owner-gone", filed_under="culprit", says=("at fork",)
    ),
    proven("processes full-pipe", says=("pipe", "child")),
    proven("processes full-socket", says=("socket", "child")),
    Hang(
        "processes flock a.lock",
        "blocked",
        "blocked-on-peer",
        filed_under="culprit",
        says=("/a.lock",),
    ),
    Hang(
        "processes record-lock b.lock",
        "blocked",
        "blocked-on-peer",
        filed_under="culprit",
        says=("/b.lock",),
    ),
    Hang("processes background-helper", "blocked", "blocked-on-peer", says=("stopped",)),
    Hang("processes poll-own-pipe", "deadlock", "no-waker", says=("pipe",)),
    proven("profiled finaliser", preload="libprofiler.so", says=("inside exit",)),
    proven("profiled tool-lock", preload="libprofiler.so", says=("library libprofiler.so",)),
    Hang(
        "processes flock-twice c.lock",
        "deadlock",
        "no-waker",
        says=("holds through another descriptor",),
    ),
    Hang("opencl unset-event", "gpu-wait", "gpu-wait", says=("waits in clFinish",)),
    Hang("opencl polling-kernel", "gpu-wait", "gpu-wait", says=("poll_flag",), is_busy=True),
    Hang("vulkan unsubmitted-fence", "gpu-wait", "gpu-wait", says=("vkWaitForFences",)),
    Hang("vulkan unsubmitted-timeline", "gpu-wait", "gpu-wait"),
    Hang(
        "opencl finish",
        "gpu-wait",
        "gpu-wait",
        env={"OCL_ICD_VENDORS": "{programs}/libpolling-icd.so"},
        says=("sched_yield",),
        is_busy=True,
    ),
    spin("yield", says=("sched_yield",), names=("spin_on_yield",)),
    spin("flag", names=("spin_on_flag",)),
    spin("poll-counter", names=("spin_counting_polls",)),
    spin("long-ring", names=("walk_ring",)),
    spin("ioctl", says=("ioctl 0x541b",), names=("spin_on_ioctl",)),
    proven("mishaps overfed-encoder", says=("write to a pipe",)),
    Hang("mishaps leaked-write-end", "deadlock", "no-waker", says=("only this process",)),
    Hang(
        "mishaps reentered-initialiser", "deadlock", "no-waker", says=("one-time initialisation",)
    ),
    proven(
        "mishaps task-under-lock",
        names=("await_task_under_lock at mishaps.cpp:", "operator() at mishaps.cpp:"),
    ),
    Hang("mishaps truncated-weights", "spin", "spin", is_busy=True),
    Hang("mishaps absorbed-ray-step", "spin", "spin", is_busy=True),
]


class Staged:
    """A hang's processes, started and about to get stuck."""

    def __init__(self, hangwatch, hang, stripped=False):
        installation, sandbox = hangwatch.installation, hangwatch.sandbox
        folder = installation.stripped if stripped else installation.programs
        self.hangwatch, self.hang, self.stripped = hangwatch, hang, stripped
        env = {name: value.format(programs=folder) for name, value in hang.env.items()}
        if hang.preload:
            env["LD_PRELOAD"] = str(folder / hang.preload)
        self.server = hang.server and hang.server(sandbox, folder / "libfaulty-driver.so")
        env.update(self.server.env if self.server else {})

        def start(words):
            program, *rest = words.split()
            needs_runtime = not self.server and program not in ("opencl", "vulkan")
            return Program(sandbox, folder / program, *rest, gpu=needs_runtime, env=env)

        self.bystander = hang.bystander and start(hang.bystander).reach()
        self.test_program = start(hang.test_program)

    @property
    def pid(self):
        """The process that the bundle is to be filed under."""
        if self.hang.filed_under == "culprit":
            return int(self.test_program.await_line("culprit")[0])
        return (self.server if self.hang.filed_under == "server" else self.test_program).pid

    def check(self, report):
        hang, verdict = self.hang, report["verdict"]
        text = self.hangwatch.text("show", report["bundle"])
        assert verdict["kind"] == hang.kind, text
        assert verdict["rule"] in (hang.rule if isinstance(hang.rule, tuple) else [hang.rule]), text
        if hang.kind == "deadlock" and hang.filed_under != "server":
            assert verdict["certainty"] == ("proven" if hang.seconds < 5 else "likely"), text
        blamed = self.test_program.culprits
        if hang.filed_under == "server":
            blamed = {(self.server.pid, self.server.pid)}
        if blamed and hang.test_program != "opencl polling-kernel":
            assert culprits(report) == blamed, text
        assert culprits(report) >= blamed and culprits(report), text
        for words in hang.says + (() if self.stripped else hang.names):
            assert words in prose(report), text
        if self.server and hang.filed_under != "server":
            record_snapshot(self.hangwatch, self.server.pid)
        if self.bystander:
            assert self.bystander.pid in [waiter["pid"] for waiter in verdict["waiters"]], text
        with_stacks = {
            entry["process"]["pid"]
            for entry in [report, *report["others"]]
            if any(thread["frames"] for thread in entry["threads"])
        }
        assert with_stacks >= {pid for pid, _ in blamed}, text
