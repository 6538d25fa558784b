"""The store's limits remove only automatic bundles, and refuse requested ones."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness.product import ROOT
from harness.sandbox import NOBODY, wait_for

OLD_BUNDLE = ROOT / "tests/fixtures/format-1.tar.zst"


def set_age(path, days):
    os.utime(path, (time.time() - days * 86400,) * 2)


def run_hung_command(hangwatch, config=""):
    """Returns the new automatic bundle, and the messages of `run`."""
    (hangwatch.sandbox.folder / "run.conf").write_text("[thresholds]\ndeadlock = 250ms\n" + config)
    before = set(hangwatch.bundles())
    program = hangwatch.installation.programs / "processes"
    result = hangwatch.run("run", "--kill", "--config=run.conf", "--", program, "relock")
    (bundle,) = set(hangwatch.bundles()) - before
    return bundle, result.stderr


@pytest.mark.parametrize("limit", ["max-bundles = 1", "max-size = 1K", "max-age = 1d"])
def test_limits_remove_only_automatic_bundles(hangwatch, sandbox, test_program, limit):
    automatic, _ = run_hung_command(hangwatch)
    pid = test_program("clients", "idle").pid
    kept = [Path(hangwatch.json("dump", pid, *options)["bundle"]) for options in ([], ["--core"])]
    kept.append(shutil.copy(OLD_BUNDLE, sandbox.store / "old-1-20260101T000000Z.tar.zst"))
    kept.append(shutil.copy2(automatic, sandbox.store / "copy-2-20260101T000000Z.tar.zst"))
    for path in automatic, *kept:
        set_age(path, 2)
    newest, messages = run_hung_command(hangwatch, f"[store]\n{limit}\n")
    assert set(hangwatch.bundles()) == {newest, *kept}
    (removal,) = (line for line in messages.splitlines() if "removed" in line)
    assert str(automatic) in removal and limit.split()[0] in removal
    assert sandbox.run("zstd", "--test", newest).returncode == 0
    assert "report.json" in sandbox.run("tar", "-tf", newest, check=True).stdout


@pytest.mark.root
def test_only_age_removes_another_users_bundle(hangwatch):
    recent, expired = (run_hung_command(hangwatch)[0] for _ in range(2))
    for path, days in (recent, 9), (expired, 31):
        os.chown(path, NOBODY, 0)
        set_age(path, days)
    newest, _ = run_hung_command(hangwatch, "[store]\nmax-bundles = 1\n")
    assert set(hangwatch.bundles()) == {recent, newest}


def test_bundle_restored_under_its_own_name_is_kept(hangwatch):
    restored, _ = run_hung_command(hangwatch)
    contents = restored.read_bytes()
    restored.unlink()
    restored.write_bytes(contents)
    run_hung_command(hangwatch, "[store]\nmax-bundles = 1\n")
    assert restored.exists()


@pytest.mark.parametrize("limit, count, size", [("max-bundles", 1000, 0), ("max-size", 1, 1 << 30)])
def test_dump_past_the_quota_is_printed_and_refused(
    hangwatch, sandbox, test_program, limit, count, size
):
    sandbox.store.mkdir()
    for index in range(count):
        with (sandbox.store / f"old-{index}-20260101T000000Z.tar.zst").open("w") as file:
            file.truncate(size)
    pid = test_program("clients", "idle").pid
    for options in [], ["--core"], ["--tree"]:
        result = hangwatch.run("dump", pid, *options)
        assert result.returncode == 1 and limit in result.stderr and f"(pid {pid})" in result.stdout
    assert len(hangwatch.bundles()) == count
    hangwatch.text("dump", "--tree", pid, "--output", "elsewhere")
    hangwatch.bundles()[0].unlink()
    hangwatch.text("dump", pid)


@pytest.mark.root
def test_bus_dumps_stay_and_do_not_block_automatic_bundles(hangwatch, test_program):
    hangwatch.start_daemon("[store]\nmax-bundles = 2\n")
    pid = test_program("clients", "idle").pid
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda _: hangwatch.call("Dump", f"uint32:{pid}"), range(6)))
    assert sum("max-bundles" in reply.stderr for reply in replies) == 4
    requested = hangwatch.bundles(pid)
    assert len(requested) == 2
    assert not hangwatch.call(
        "Dump", f"uint32:{test_program('clients', 'idle', user=NOBODY).pid}", user=NOBODY
    ).stderr
    hung = [test_program("processes", "relock", gpu=True).reach().pid for _ in range(3)]
    wait_for(lambda: hangwatch.log().count("is hung") == 3, "three automatic bundles")
    assert sum(len(hangwatch.bundles(one)) for one in hung) == 2
    assert hangwatch.log().count("removed") == 1 and hangwatch.bundles(pid) == requested


@pytest.mark.root
def test_keep_free_applies_beyond_16_mib(hangwatch, sandbox, test_program):
    config = "[store]\nkeep-free = 900000000G\n"
    automatic, _ = run_hung_command(hangwatch)
    # Padding before the end keeps the file an automatic bundle.
    contents = automatic.read_bytes()
    automatic.write_bytes(contents + bytes(16 << 20) + contents)
    requested = shutil.copy(automatic, sandbox.store / "old-1-20260101T000000Z.tar.zst")
    newest, messages = run_hung_command(hangwatch, config)
    assert set(hangwatch.bundles()) == {newest, requested} and "keep-free" in messages
    hangwatch.start_daemon(config)
    assert (
        "keep-free"
        in hangwatch.call("Dump", f"uint32:{test_program('clients', 'idle').pid}").stderr
    )
