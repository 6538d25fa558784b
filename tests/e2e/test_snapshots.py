"""`dump --snapshot` and `replay`."""

import bz2
import gzip
import json
import lzma
import stat

import pytest
from harness import replays
from harness.sandbox import NOBODY


@pytest.fixture
def recorded_json():
    return lzma.decompress(replays.get_path(replays.list_scenarios()[0]).read_bytes())


@pytest.mark.parametrize(
    "words, rule",
    [
        ("locks mutex-order", "wait-cycle"),
        ("spins flag", "spin"),
        ("processes full-pipe", "wait-cycle"),
    ],
)
def test_replay_gives_the_dumps_report(hangwatch, sandbox, test_program, words, rule):
    hung = test_program(*words.split()).reach()
    dumped = hangwatch.run("dump", hung.pid, "--json", "--snapshot", "hang.snapshot")
    assert dumped.returncode == 0 and "secrets" in dumped.stderr
    assert stat.S_IMODE((sandbox.folder / "hang.snapshot").stat().st_mode) == 0o600
    hung.process.kill()
    report = json.loads(dumped.stdout)
    bundle = report.pop("bundle")
    assert report["verdict"]["rule"] == rule
    assert hangwatch.json("replay", "hang.snapshot") == report
    assert hangwatch.text("show", bundle).startswith(hangwatch.text("replay", "hang.snapshot"))
    assert "snapshot" not in sandbox.run("tar", "-tf", bundle).stdout


@pytest.mark.root
def test_replay_needs_no_privilege(hangwatch, sandbox, recorded_json):
    (sandbox.folder / "hang.snapshot").write_bytes(recorded_json)
    assert hangwatch.json("replay", "hang.snapshot", user=NOBODY)["verdict"]["rule"]


def test_replay_takes_any_usual_form(hangwatch, sandbox, recorded_json):
    indented = json.dumps(json.loads(recorded_json), indent=2).replace("\n", "\r\n")
    forms = [
        gzip.compress(recorded_json),
        bz2.compress(recorded_json),
        indented.encode("utf-8-sig"),
    ]
    expected = hangwatch.text("replay", "-", input=recorded_json.decode())
    for form in forms:
        (sandbox.folder / "renamed").write_bytes(form)
        assert hangwatch.text("replay", "renamed") == expected


@pytest.mark.parametrize(
    "damage, cause",
    [
        (lambda text: b"", "not a snapshot"),
        (lambda text: text[:999], "damaged snapshot"),
        (lambda text: lzma.compress(text)[:999], "cannot read"),
        (lambda text: text.replace(b'_format":1', b'_format":2'), "newer hangwatch"),
        (lambda text: text.replace(b'"inner_tid"', b'"other"', 1), "threads[0].other"),
        (lambda text: text.replace(b'"abi":"', b'"abi":"x', 1), "architecture"),
    ],
    ids=["empty", "truncated", "truncated-xz", "newer", "unknown-member", "architecture"],
)
def test_bad_input_is_named(hangwatch, sandbox, recorded_json, damage, cause):
    (sandbox.folder / "bad").write_bytes(damage(recorded_json))
    result = hangwatch.run("replay", "bad")
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr and len(result.stderr.splitlines()) == 1


def test_a_bundle_is_neither_replayed_nor_replaced(hangwatch, sandbox, test_program):
    pid = test_program("clients", "idle").pid
    hangwatch.text("dump", pid, "--output", "kept.tar.zst")
    original = (sandbox.folder / "kept.tar.zst").read_bytes()
    assert "hangwatch show" in hangwatch.run("replay", "kept.tar.zst").stderr
    assert "would overwrite" in hangwatch.run("dump", pid, "--snapshot", "kept.tar.zst").stderr
    assert "same file" in hangwatch.run("dump", pid, "--snapshot", "a", "--output", "./a").stderr
    assert (sandbox.folder / "kept.tar.zst").read_bytes() == original


def test_the_bundle_is_kept_when_the_snapshot_cannot_be(hangwatch, test_program):
    result = hangwatch.run("dump", test_program("clients", "idle").pid, "--snapshot", "missing/a")
    assert result.returncode == 1 and "missing/a" in result.stderr and "Thread" in result.stdout
    assert len(hangwatch.bundles()) == 1


def test_many_processes_on_one_semaphore(hangwatch, sandbox):
    """Each would be judged once for every path to it, if verdicts were not kept."""
    (sandbox.folder / "crowd").write_text(replays.make_semaphore_crowd(60))
    verdict = hangwatch.json("replay", "crowd")["verdict"]
    assert verdict["rule"] == "idle"
