"""Drivers that no test machine has, on a made-up sysfs and stand-in libraries."""

import fcntl
import json
import os
import re
import shutil
import stat
import sys
import time
from pathlib import Path

import pytest
from harness.product import culprits
from harness.sandbox import wait_for

pytestmark = [pytest.mark.root, pytest.mark.sanitized]

DANGEROUS = """amdgpu_gpu_recover radeon_gpu_reset gt0/force_reset gt0/force_reset_sync
    amdgpu_evict_vram amdgpu_evict_gtt amdgpu_test_ib amdgpu_regs amdgpu_regs_smc amdgpu_vram
    amdgpu_iomem i915_forcewake_user forcewake_all i915_gpu_info gpu rd hangrd""".split()
WAKING = ["amdgpu_pm_info", "i915_engine_info", "gt0/hw_engines"]
WANTED = {
    "amdgpu": ["amdgpu_fence_info", "amdgpu_vm_info", "amdgpu_pm_info", "devcoredump"],
    "i915": ["error", "i915_wedged", "i915_engine_info"],
    "xe": ["hw_engines", "devcoredump"],
    "nvidia": ["nvidia-version", "nvidia-gpus"],
}


def make_node(sandbox, number):
    # Only a node under /dev counts as a device.
    node = f"/dev/shm/{sandbox.folder.name}"
    os.mknod(node, stat.S_IFCHR, number)
    sandbox.cleanups.callback(os.unlink, node)
    return node


class FakeMachine:
    """A /sys and parts of a /proc that replace the real ones for one command."""

    def __init__(self, hangwatch, test_program, driver, power="active"):
        self.hangwatch = hangwatch
        self.root = hangwatch.sandbox.folder / "machine"
        device = "sys/devices/0000:03:00.0"
        harmless = [
            "name",
            "clients",
            "state",
            "amdgpu_fence_info",
            "amdgpu_vm_info",
            "i915_wedged",
        ]
        for name in DANGEROUS + WAKING + harmless:
            self.write(f"sys/kernel/debug/dri/0/{name}")
        for name in (
            "config",
            "current_link_speed",
            "gpu_busy_percent",
            "devcoredump/data",
            "drm/card0/error",
        ):
            self.write(f"{device}/{name}")
        for name in (
            "version",
            "suspend",
            "gpus/0000:03:00.0/information",
            "gpus/0000:03:00.0/power",
        ):
            self.write(f"driver/nvidia/{name}")
        self.write(f"{device}/uevent", "PCI_ID=1002:73BF\nPCI_SLOT_NAME=0000:03:00.0\n")
        self.write(f"{device}/power/runtime_status", f"{power}\n")
        self.write(f"sys/module/{driver}/version", "6.7.0\n")
        (self.root / "run").mkdir()
        self.write("devices", "Character devices:\n195 nvidia\n226 drm\n")
        self.link(f"{device}/driver", f"/sys/bus/pci/drivers/{driver}")
        self.write(f"sys/bus/pci/drivers/{driver}/bind")
        self.link(f"{device}/drm/card0/device", f"/{device}")
        self.link("sys/dev/char/226:128/device", f"/{device}")
        self.link("sys/class/drm/card0", f"/{device}/drm/card0")
        self.link(f"sys/bus/pci/drivers/{driver}/0000:03:00.0", f"/{device}")
        self.link("sys/class/drm/renderD128/device", f"/{device}")
        # A FIFO in packet mode returns one record for each read, as /dev/kmsg does.
        os.mkfifo(self.root / "kmsg")
        self.log_fd = os.open(self.root / "kmsg", os.O_RDWR)
        hangwatch.sandbox.cleanups.callback(os.close, self.log_fd)
        fcntl.fcntl(self.log_fd, fcntl.F_SETFL, os.O_DIRECT)
        self.mounts = {
            "sys": "/sys",
            "devices": "/proc/devices",
            "driver": "/proc/driver",
            "kmsg": "/dev/kmsg",
        }
        number = os.makedev(195, 0) if driver == "nvidia" else os.makedev(226, 128)
        self.client = test_program("drm", "hold-node", make_node(hangwatch.sandbox, number)).reach()

    def write(self, name, text=None):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text or f"contents of {path.name}\n")

    def link(self, name, target):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).symlink_to(target)

    def write_log(self, text, priority=3, bus_id=None):
        fields = f" SUBSYSTEM=pci\n DEVICE=+pci:{bus_id}\n" if bus_id else ""
        record = f"{priority},1,{time.monotonic_ns() // 1000},-;{text}\n{fields}"
        os.write(self.log_fd, record.encode())

    def build_wrapper(self, **extra_mounts):
        mounts = {**self.mounts, **extra_mounts}
        script = "".join(f"mount --bind {self.root}/{a} {b} && " for a, b in mounts.items())
        return ["unshare", "--mount", "sh", "-c", script + 'exec "$@"', "sh"]

    def dump(self, **env):
        """Returns the report, and every open that the dump made."""
        trace = ["strace", "-f", "-o", "opens", "-e", "trace=open,openat,openat2"]
        sandbox = self.hangwatch.sandbox
        # The leak checker cannot work under a tracer.
        env["ASAN_OPTIONS"] = sandbox.env["ASAN_OPTIONS"] + ":detect_leaks=0"
        command = [*trace, self.hangwatch.cli, "dump", "--json", self.client.pid]
        result = sandbox.run(*self.build_wrapper(run="/run"), *command, env=env)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout), (sandbox.folder / "opens").read_text()


@pytest.mark.parametrize("driver", WANTED)
def test_only_allowed_files_are_opened(hangwatch, test_program, driver):
    report, opens = FakeMachine(hangwatch, test_program, driver).dump()
    assert {name.split("/")[-1] for name in report["gpu"]["files"]} >= set(WANTED[driver])
    for name in report["gpu"]["files"]:
        assert "contents of" in hangwatch.member(report, name) or name.endswith(("json", "log"))
    for name in DANGEROUS + [
        "config",
        "current_link_speed",
        "gpu_busy_percent",
        "suspend",
        "0/power",
    ]:
        assert f'/{name}"' not in opens
    assert not re.search(r'"/(sys|proc/driver|dev/shm)/[^"]*", O_(RDWR|WRONLY)', opens)
    (device,) = report["gpu"]["devices"]
    assert (device["driver"], device["version"]) == (driver, "6.7.0")
    assert driver == "nvidia" or (device["pci_id"], device["power"]) == ("1002:73BF", "active")


@pytest.mark.parametrize("driver", ["amdgpu", "i915", "xe"])
def test_a_sleeping_gpu_is_not_woken(hangwatch, test_program, driver):
    machine = FakeMachine(hangwatch, test_program, driver, power="suspended")
    report, opens = machine.dump()
    assert (
        not any(name in opens for name in WAKING) and f"{machine.client.pid}/fdinfo/3" not in opens
    )
    assert (
        any("asleep" in gap["why"] for gap in report["gaps"]) and report["gpu"]["state"] == "idle"
    )


def test_a_suspended_nvidia_gpu_is_not_resumed(hangwatch, test_program):
    report, opens = FakeMachine(hangwatch, test_program, "nvidia", power="suspended").dump()
    assert "libnvidia-ml" not in opens and '/information"' not in opens
    assert "gpu/nvml.json" in [gap["what"] for gap in report["gaps"] if "asleep" in gap["why"]]


@pytest.mark.parametrize("driver, is_idle", [("amdgpu", True), ("i915", False)])
def test_constant_engine_time_proves_idleness_only_on_amdgpu(
    hangwatch, test_program, driver, is_idle
):
    machine = FakeMachine(hangwatch, test_program, driver)
    for fd in os.listdir(f"/proc/{machine.client.pid}/fd"):
        machine.write(f"fdinfo/{fd}", "drm-client-id:\t1\ndrm-engine-render:\t500 ns\n")
    machine.mounts["fdinfo"] = f"/proc/{machine.client.pid}/fdinfo"
    gpu = machine.dump()[0]["gpu"]
    assert gpu["use"]["percent"] == 0 and (gpu["state"] == "idle") == is_idle


LOAD_LIBRARIES = """
import ctypes, signal, sys
libraries = [ctypes.CDLL(path) for path in sys.argv[1:]]
print("loaded", flush=True)
signal.pause()
"""


def test_nvidia_vulkan_client_with_a_suspended_gpu(hangwatch, installation, sandbox, test_program):
    machine = FakeMachine(hangwatch, test_program, "nvidia", power="suspended")
    paths = [
        shutil.copy(installation.stripped / "liblookalike-nvml.so", sandbox.folder / name)
        for name in ("libvulkan.so.1", "libGLX_nvidia.so.0", "libnvidia-glcore.so.1")
    ]
    machine.client = sandbox.start(sys.executable, "-c", LOAD_LIBRARIES, *paths)
    wait_for(lambda: "loaded" in machine.client.log.read_text(), "the libraries to load")
    report, opens = machine.dump()
    assert report["gpu"]["apis"] == ["Vulkan"]
    assert "icd.d" not in opens and any("asleep" in gap["why"] for gap in report["gaps"])


def format_xid(code, pid, address="0000:03:00"):
    return f"NVRM: Xid (PCI:{address}): {code}, pid={pid}, name=drm, Ch 00000008"


@pytest.fixture
def host_pid_namespace():
    if not os.path.exists("/proc/2") or "(kthreadd)" not in Path("/proc/2/stat").read_text():
        pytest.skip("the kernel's pids are ignored in a pid namespace")


def test_only_a_driver_message_about_a_holder_starts_an_incident(
    hangwatch, test_program, host_pid_namespace
):
    machine = FakeMachine(hangwatch, test_program, "nvidia")
    for minor, bus in enumerate(["03", "04"]):
        machine.write(f"driver/nvidia/gpus/0000:{bus}:00.0/information", f"Device Minor: {minor}\n")
    node = f"/dev/shm/{hangwatch.sandbox.folder.name}"
    other_holder = test_program("drm", "hold-node", node).reach()
    non_holder = test_program("drm", "hold-node", "/dev/null").reach()
    hangwatch.start_daemon(wrapper=machine.build_wrapper())
    wait_for(lambda: other_holder.pid in hangwatch.clients(), "the client to be listed")
    machine.write_log(format_xid(109, other_holder.pid), priority=12)
    machine.write_log(f"audit: name=nvidia GPU has fallen off the bus pid={other_holder.pid}")
    machine.write_log(format_xid(109, other_holder.pid, "0000:04:00"))
    machine.write_log(format_xid(119, other_holder.pid))
    machine.write_log(format_xid(109, non_holder.pid))
    machine.write_log(format_xid(109, machine.client.pid))
    assert "Xid 109" in hangwatch.await_report(machine.client.pid)["verdict"]["summary"]
    for process in other_holder, non_holder:
        assert hangwatch.json("stack", process.pid) and not hangwatch.bundles(process.pid)


def test_a_bundle_takes_faults_only_from_its_own_device(
    hangwatch, test_program, host_pid_namespace
):
    machine = FakeMachine(hangwatch, test_program, "amdgpu")
    pid = machine.client.pid

    def write_message(message, bus_id="0000:03:00.0", priority=3):
        for text in message, f" Process drm pid {pid} thread drm pid {pid}":
            machine.write_log(f"amdgpu {bus_id}: amdgpu: {text}", priority, bus_id)

    timeout = "ring gfx_0.0.0 timeout, signaled seq=1, emitted seq=2"
    write_message(timeout.replace("gfx", "from_user_space"), priority=11)
    write_message(timeout, bus_id="0000:04:00.0")
    write_message("[gfxhub] page fault (src_id:0 ring:24 vmid:3 pasid:32770)")
    report = machine.dump()[0]
    assert [event["hang"] for event in report["gpu"]["events"]] == [False, False]
    assert report["gpu"]["state"] != "faulted"
    assert "from_user_space" not in hangwatch.member(report, "gpu/kernel.log")
    write_message(timeout)
    assert machine.dump()[0]["gpu"]["state"] == "faulted"


def test_a_slurm_job_is_found_by_its_sluid(hangwatch, sandbox):
    job = 4_000_000 + os.getpid()
    stepd = sandbox.start(f"slurmstepd: [{job}.3]", "600", executable="sleep", log="stepd")
    task = sandbox.start("sleep", "600")
    script = ""
    for process, leaf in (stepd, "slurm"), (task, "user/task_0"):
        path = sandbox.folder / f"cgroup-{process.pid}"
        path.write_text(f"0::/system.slice/slurmstepd.scope/s5K1KKYAYG5D00/step_3/{leaf}\n")
        script += f"mount --bind {path} /proc/{process.pid}/cgroup && "
    wrapper = ["unshare", "--mount", "sh", "-c", script + 'exec "$@"', "sh"]
    result = sandbox.run(
        *wrapper, hangwatch.cli, "dump", "--json", "--job", f"{job}.3", "-o", "out"
    )
    assert result.returncode == 0, result.stderr
    assert task.pid in [entry["pid"] for entry in json.loads(result.stdout)]


def driver_gaps(report):
    return [gap for gap in report["gaps"] if gap["what"].startswith("gpu/")]


def test_a_stuck_read_is_a_gap_and_is_not_joined(hangwatch, test_program):
    machine = FakeMachine(hangwatch, test_program, "xe")
    state = machine.root / "sys/kernel/debug/dri/0/state"
    state.unlink()
    os.mkfifo(state)
    (gap,) = driver_gaps(machine.dump()[0])
    assert gap["what"] == "gpu/card0/state" and "got stuck" in gap["why"]
    # A reader in state D would survive being killed, and keep its lock.
    for path in machine.root.glob("run/hangwatch/collector-*.lock"):
        fcntl.flock(hangwatch.sandbox.cleanups.enter_context(open(path)), fcntl.LOCK_EX)
    report, opens = machine.dump()
    assert "still stuck" in driver_gaps(report)[0]["why"] and '0/state"' not in opens


def test_kfd_queues(hangwatch, test_program):
    machine = FakeMachine(hangwatch, test_program, "amdgpu")
    machine.write(f"sys/class/kfd/kfd/proc/{machine.client.pid}/queues/0/size", "4096")
    machine.write(f"sys/class/kfd/kfd/proc/{machine.client.pid}/vram_7", "123456")
    text = hangwatch.member(machine.dump()[0], "gpu/kfd")
    assert "queues/0/size\n4096" in text and "vram_7\n123456" in text


@pytest.fixture
def nvidia(installation, sandbox):
    folder = sandbox.folder / "nvidia"
    folder.mkdir()
    shutil.copy(installation.stripped / "liblookalike-cuda.so", folder / "libcuda.so.1")
    shutil.copy(installation.stripped / "liblookalike-nvml.so", folder / "libnvidia-ml.so.1")
    return folder


def test_nvml_figures_and_a_query_that_hangs(hangwatch, test_program, nvidia):
    client = test_program("cuda", "synchronise", nvidia / "libcuda.so.1").reach()
    env = {"LD_LIBRARY_PATH": str(nvidia), "NVML_PID": str(client.pid)}
    report = hangwatch.json("dump", client.pid, env=env)
    (gpu,) = report["gpu"]["nvml"]
    assert (gpu["name"], gpu["percent"], gpu["memory_bytes"]) == ("Stand-in GPU", 97, 3 << 30)
    assert "device is busy" in report["verdict"]["summary"] and report["gaps"] == []
    report = hangwatch.json("dump", client.pid, env={**env, "NVML_HANGS": "1"})
    assert [gap["what"] for gap in report["gaps"]] == ["gpu/nvml.json"]
    assert report["verdict"]["kind"] == "gpu-wait"


@pytest.mark.once
def test_a_spinning_cuda_wait_gets_the_long_threshold(hangwatch, test_program, nvidia):
    hangwatch.start_daemon()
    client = test_program("cuda", "synchronise", nvidia / "libcuda.so.1").reach()
    time.sleep(30)
    hangwatch.assert_silent()
    report = hangwatch.await_report(client.pid, 90)
    assert report["verdict"]["kind"] == "gpu-wait" and culprits(report) == client.culprits
    assert "cuCtxSynchronize" in report["verdict"]["summary"]
    assert os.stat(report["bundle"]).st_ctime - client.reached_at > 50


# So many mappings make it costly to inspect, which puts off the next look for as long as can be.
LATE_OPENER = """
import mmap, os, signal, sys, time
mappings = [mmap.mmap(-1, 4096) for _ in range(20000)]
due = time.monotonic() + 2
while time.monotonic() < due:
    pass
os.open(sys.argv[1], os.O_PATH)
print("opened", flush=True)
signal.pause()
"""


@pytest.mark.once
def test_a_device_opened_late_in_a_start_is_found(hangwatch, sandbox):
    (sandbox.folder / "devices").write_text("Character devices:\n226 drm\n")
    script = 'mount --bind devices /proc/devices && exec "$@"'
    hangwatch.start_daemon(wrapper=["unshare", "--mount", "sh", "-c", script, "sh"])
    node = make_node(sandbox, os.makedev(226, 128))
    client = sandbox.start(sys.executable, "-c", LATE_OPENER, node)
    wait_for(lambda: "opened" in client.log.read_text(), "the device to be opened")
    wait_for(lambda: client.pid in hangwatch.clients(), "it to be listed", 15)
