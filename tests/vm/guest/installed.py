"""The Debian package, on a virtual machine that runs systemd. Its daemon watches all of it."""

import json
import os
from pathlib import Path

from harness import displays
from harness.product import functions
from harness.sandbox import NOBODY, wait_for

STORE = Path("/var/lib/hangwatch")


def test_install_use_and_remove(installation, sandbox, test_program):
    def run(*command, **options):
        return sandbox.run(*command, timeout=300, **options)

    def output(*command, **options):
        result = run(*command, **options)
        assert result.returncode == 0, result.stderr + run("journalctl", "-u", "hangwatch").stdout
        return result.stdout

    del sandbox.env["DBUS_SYSTEM_BUS_ADDRESS"], sandbox.env["HANGWATCH_STORE"]
    assert Path("/proc/1/comm").read_text() == "systemd\n"
    # An image that was made for containers forbids packages to start their services.
    Path("/usr/sbin/policy-rc.d").unlink(missing_ok=True)
    output("dpkg", "--no-triggers", "--install", os.environ["PACKAGE"])
    assert output("systemctl", "is-active", "hangwatch") == "active\n"
    status = lambda: json.loads(output("hangwatch", "status", "--json"))  # noqa: E731
    wait_for(lambda: status()["daemon"], "the daemon to be on the bus")
    assert status()["probes"]["ioctls"] == "always"

    server = displays.start_xorg(sandbox, installation.programs / "libfaulty-driver.so")
    test_program("x11", "make-server-spin", env=server.env).reach()
    query = ["journalctl", "--output=json", f"HANGWATCH_PID={server.pid}"]
    entry = json.loads(wait_for(lambda: run(*query).stdout, "the journal entry"))
    assert entry["HANGWATCH_KIND"] == "spin" and "wait_for_ring" in entry["MESSAGE"], entry
    report = json.loads(output("hangwatch", "show", "--json"))
    assert report["bundle"] == entry["HANGWATCH_BUNDLE"] and report["gaps"] == [], report["gaps"]
    # It may have been caught in its timer's handler, above that frame.
    assert "wait_for_ring" in functions(report["threads"][0]), report["threads"][0]
    assert "gpu/Xorg.log" in report["gpu"]["files"]
    server.kill()

    Path("/proc/sys/kernel/yama/ptrace_scope").write_text("1")
    own, anothers = (
        test_program("processes", "relock", user=user, env={"KEEP_YAMA": "1"}).reach()
        for user in (NOBODY, 1)
    )
    report = json.loads(output("hangwatch", "dump", own.pid, "--json", user=NOBODY))
    assert report["verdict"]["kind"] == "deadlock" and "main" in functions(report["threads"][0])
    assert report["gaps"] == [], report["gaps"]
    refused = run("hangwatch", "dump", anothers.pid, user=NOBODY)
    assert refused.returncode == 1 and "no permission" in refused.stderr
    name = "org.hangwatch.Daemon1"
    path = output(
        "busctl", "call", name, "/org/hangwatch/Daemon1", name, "Dump", "u", own.pid, user=NOBODY
    ).split('"')[1]
    assert Path(path).stat().st_uid == NOBODY

    bundles = sorted(STORE.glob("*.tar.zst"))
    output("dpkg", "--no-triggers", "--remove", "hangwatch")
    assert run("systemctl", "is-active", "hangwatch").stdout == "inactive\n"
    assert len(bundles) == 2 and sorted(STORE.glob("*.tar.zst")) == bundles
