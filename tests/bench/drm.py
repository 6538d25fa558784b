#!/usr/bin/python3
"""Times hangs in real DRM drivers, with the default thresholds, on emulated machines.

usage: drm.py BUILD
"""

import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import vm  # noqa: E402
from harness.product import Hangwatch, Installation  # noqa: E402
from harness.sandbox import Sandbox, wait_for  # noqa: E402
from harness.programs import Program  # noqa: E402


def hang(hangwatch, scenario):
    return Program(hangwatch.sandbox, hangwatch.installation.programs / "drm", scenario).reach()


def unasked(hangwatch, scenario):
    client = hang(hangwatch, scenario)
    wait_for(lambda: hangwatch.bundles(client.pid), "a bundle")
    seconds = hangwatch.bundles(client.pid)[0].stat().st_mtime - client.reached_at
    return client, seconds, hangwatch.await_report(client.pid)


def asked(hangwatch, scenario):
    client = hang(hangwatch, scenario)
    start = time.monotonic()
    report = hangwatch.json("dump", client.pid)
    return client, time.monotonic() - start, report


def guest(installation):
    cases = [
        (unasked, "map-busy-buffer"),
        (unasked, "poll-sync-file"),
        (unasked, "fenced-commit"),
        (unasked, "blocking-commit"),
        (asked, "blocking-commit"),
    ]
    for how, scenario in cases:
        with Sandbox() as sandbox:
            sandbox.run("modprobe", "-a", "bochs", "virtio-gpu", "vgem", check=True)
            hangwatch = Hangwatch(installation, sandbox)
            hangwatch.start_daemon()
            client, seconds, report = how(hangwatch, scenario)
            gaps = [gap["what"] for gap in report["gaps"]]
            print(
                f"{scenario:16} {how.__name__:8} {seconds:4.1f} s", report["verdict"]["kind"], gaps
            )
            # The fence signals by itself after ten seconds, and frees the card for the next case.
            time.sleep(max(0, client.reached_at + 11 - time.time()))


def main(build):
    with Installation(build) as installation:
        if installation.is_borrowed:
            return guest(installation)
        for series in vm.KERNELS:
            with Sandbox() as sandbox:
                script = Path(__file__).resolve()
                machine = vm.boot(sandbox, series, sys.executable, script, installation.folder)
                machine.wait(600)
                print(f"Linux {series}\n{(machine.shared / 'log').read_text()}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
