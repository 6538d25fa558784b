"""Real DRM drivers, fentry and Yama. These run inside the virtual machine, in this order."""

import os
import time
from pathlib import Path

import pytest
from harness import displays
from harness.product import culprits, functions, prose, thread_of
from harness.sandbox import NOBODY, state_of, wait_for

# A vgem fence lasts ten seconds, and an emulated CPU is slow.
QUICK = "[thresholds]\nstall = 1s\n"


@pytest.fixture
def drm(sandbox):
    def load():
        if not Path("/dev/dri/card2").exists():
            sandbox.run("modprobe", "-a", "bochs", "virtio-gpu", "vgem", check=True)

    return load


def kernel_functions(thread):
    return " ".join(frame["function"] for frame in thread["kernel_frames"])


def drivers(report):
    return {device["driver"] for device in report["gpu"]["devices"]}


def test_ioctls_are_always_counted_though_drm_loads_later(hangwatch, test_program, drm):
    hangwatch.start_daemon()
    assert hangwatch.json("status")["probes"]["ioctls"] == "always"
    drm()
    client = test_program("drm", "ioctls")
    hangwatch.text("watch", client.pid)
    client.release().await_line("done")

    def counted():
        ioctls = hangwatch.json("status", client.pid)["clients"][0]["threads"][0]["ioctls"]
        return (ioctls["count"], ioctls["errors"]) == (200, 100)

    wait_for(counted, "the counts")


def test_fence_waits(hangwatch, test_program, drm):
    drm()
    hangwatch.start_daemon(QUICK, bus=False)
    cases = {
        "map-busy-buffer": ("DMA_BUF_IOCTL_SYNC for fence vgem:unbound", "vgem", "dma_fence"),
        "poll-sync-file": ("poll for fence vgem:unbound of a sync_file", "vgem", "poll"),
    }
    if not os.uname().release.startswith("6.1."):
        cases["syncobj"] = (
            "DRM_IOCTL_SYNCOBJ_WAIT on /dev/dri/renderD128",
            "virtio_gpu",
            "syncobj",
        )
    for scenario, (words, driver, kernel) in cases.items():
        client = test_program("drm", scenario).reach()
        report = hangwatch.await_report(client.pid)
        summary, main = report["verdict"]["summary"], thread_of(report, client.pid)
        assert (
            report["verdict"]["kind"] == "gpu-wait" and words in summary and "idle" in summary
        ), summary
        assert culprits(report) == client.culprits and drivers(report) == {driver}
        assert "main" in functions(main) and kernel in kernel_functions(main)
        client.process.kill()


def test_a_stuck_debugfs_read_costs_a_gap(hangwatch, test_program, drm):
    drm()
    hangwatch.start_daemon(QUICK)
    client = test_program("drm", "blocking-commit").reach()
    report = hangwatch.await_report(client.pid)
    assert report["verdict"]["kind"] == "gpu-wait" and "DRM_IOCTL_MODE_ATOMIC" in prose(report)
    gap, *others = report["gaps"]
    assert not others, report["gaps"]
    assert gap["what"] == "gpu/card0/state" and "drm_modeset_lock" in gap["why"], gap
    assert "did not answer a read of gpu/card0/state" in prose(report)
    assert "unsignalled" in hangwatch.member(report, "gpu/dma-bufs")
    assert client.pid in hangwatch.clients()
    client.release().await_line("done")


def test_a_wedged_driver_is_one_incident(hangwatch, test_program, drm):
    drm()
    hangwatch.start_daemon(QUICK)
    users = [test_program("drm", "query").release() for _ in range(3)]
    for user in users:
        user.await_line("opened")
    wedger = test_program("drm", "wedge").reach()
    wait_for(lambda: state_of(wedger.pid) in "SD", "the wedge")
    for user in users:
        user.release()
    pids = [one.pid for one in [wedger, *users]]
    states = lambda: {hangwatch.clients().get(pid, {}).get("state") for pid in pids}  # noqa: E731
    wait_for(lambda: hangwatch.bundles() and states() == {"kernel-wait"}, "all to be judged")
    (bundle,) = hangwatch.bundles()
    report = hangwatch.json("show", bundle)
    assert report["verdict"]["kind"] == "kernel-wait" and drivers(report) == {"bochs-drm"}
    assert "DRM_IOCTL_MODE_GETCONNECTOR" in report["verdict"]["summary"]
    assert "drm_mode_getconnector" in kernel_functions(report["threads"][0])
    assert "main" in functions(report["threads"][0])
    named = {entry["pid"] for entry in [report["process"], *report["verdict"]["also_stuck"]]}
    assert named >= {user.pid for user in users}


def test_a_kernel_worker_freezes_the_screen(hangwatch, test_program, drm):
    drm()
    hangwatch.start_daemon(QUICK, bus=False)
    client = test_program("drm", "fenced-commit").reach()
    report = hangwatch.await_report(client.pid)
    (worker,) = report["others"]
    assert report["verdict"]["kind"] == "kernel-wait" and "kworker" in report["verdict"]["summary"]
    assert culprits(report) == {(worker["process"]["pid"],) * 2}
    assert "dma_fence_default_wait" in kernel_functions(worker["threads"][0])
    assert "vgem:unbound" in prose(report) and "bochs-drm" in drivers(report)
    assert "main" in functions(report["threads"][0])
    wait_for(lambda: hangwatch.json("list")[0]["outcome"] == "recovered", "the recovery")


def test_modesetting_xorg(hangwatch, installation, sandbox, test_program, drm):
    drm()
    server = displays.start_xorg(
        sandbox, installation.programs / "libfaulty-driver.so", "/dev/dri/card0"
    )
    hangwatch.start_daemon(bus=False)
    test_program("x11", "make-server-spin", env=server.env).reach()
    report = hangwatch.await_report(server.pid)
    assert report["verdict"]["kind"] == "spin" and "wait_for_ring" in report["verdict"]["summary"]
    assert report["gpu"]["devices"][0]["pci_id"] == "1234:1111" and drivers(report) == {"bochs-drm"}
    assert "modeset(0)" in hangwatch.member(report, "gpu/Xorg.log")
    assert "Xorg" in hangwatch.member(report, "gpu/card0/clients")
    assert "epoll" in kernel_functions(report["threads"][1])


def test_a_log_line_from_user_space_is_ignored(hangwatch, test_program, drm):
    drm()
    hangwatch.start_daemon()
    client = test_program("drm", "ioctls").reach()
    Path("/dev/kmsg").write_text(
        f"<4>NVRM: Xid (PCI:0000:61:00): 109, pid={client.pid}, name=drm\n"
    )
    report = hangwatch.json("dump", client.pid)
    log = hangwatch.member(report, "gpu/kernel.log")
    assert "[drm] Initialized" in log and "Xid" not in log
    assert report["gpu"]["state"] != "faulted" and report["gpu"]["events"] == []
    assert len(hangwatch.bundles()) == 1


def test_setting_the_clock_costs_nothing(hangwatch, test_program):
    def bundle_after(seconds):
        hung = test_program("processes", "relock")
        hangwatch.text("watch", hung.reach().pid)
        time.clock_settime(time.CLOCK_REALTIME, time.time() + seconds)
        wait_for(lambda: hangwatch.bundles(hung.pid), "a bundle")

    hangwatch.start_daemon()
    for seconds in 0, 400 * 86400, -400 * 86400:
        bundle_after(seconds)
    wait_for(lambda: hangwatch.log().count("is hung") == 3, "the last to be filed")
    assert len(hangwatch.bundles()) == 3


def test_only_root_is_served_where_yama_lets_only_root_trace(hangwatch, test_program):
    hangwatch.start_daemon()
    own = test_program("clients", "idle", user=NOBODY, env={"KEEP_YAMA": "1"})
    for scope, is_allowed in ("2", False), ("1", True):
        Path("/proc/sys/kernel/yama/ptrace_scope").write_text(scope)
        assert (hangwatch.run("stack", own.pid, user=NOBODY).returncode == 0) == is_allowed


@pytest.mark.parametrize(
    "scenario, kind", [("processes relock", "deadlock"), ("spins flag", "spin")]
)
def test_run_under_yama(hangwatch, installation, scenario, kind):
    Path("/proc/sys/kernel/yama/ptrace_scope").write_text("1")
    script = f"{installation.programs}/{scenario}; true"
    (hangwatch.sandbox.folder / "run.conf").write_text("[thresholds]\nlong-wait = 1s\n")
    command = ["run", "--kill", "--config=run.conf", "sh", "-c", script]
    result = hangwatch.run(*command, user=NOBODY, env={"KEEP_YAMA": "1"})
    assert result.returncode == 124 and f"): {kind}, " in result.stderr, result.stderr
    assert " main " in result.stderr
