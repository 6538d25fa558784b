"""Runs each parser under libFuzzer: a fixed, seeded number of inputs, or `--fuzz SECONDS`."""

import fcntl
import json
import os
import struct
import subprocess

import pytest
from harness.product import ROOT

BUILD = ROOT / "build/fuzz"
RUNS = {"config": 20000, "elf": 5000, "agent-state": 1500, "report": 3000, "text": 3000}
DRIVER_TEXT = """drm-engine-gfx:\t12 ns\ndrm-resident-vram:\t4 MiB\ndrm-cycles-rcs:\t5
drm-total-cycles-rcs:\t9\n SUBSYSTEM=drm WEDGED=rebind\nProcess: app [12]"""
PROC_TEXTS = (
    "7 (a b) S 1 7 7 0 -1 4194304" + " 12" * 43 + "\n",
    "00400000-0041f000 r-xp 00001000 fe:00 81  /usr/bin/a (deleted)\n"
    "7ffd1000-7ffd3000 rw-p 00000000 00:00 0  [stack]\n",
    "Name:\ta\nState:\tS (sleeping)\nPid:\t7\nUid:\t1\t1\t1\t1\nNSpid:\t7\t1\n",
    "NSpid:\t7\tx\n",
)
JOB_TEXT = (
    "RANK=1\nWORLD_SIZE=2\nSLURM_JOB_ID=7\n"
    "--token\nx\nhttps://a:b@c/?key=d\nMESA_X=ffff888012345678"
)


def build(name):
    BUILD.mkdir(parents=True, exist_ok=True)
    options = ["-Dfuzzing=true", "-Dtests=false", "-Db_sanitize=address,undefined"]
    options += ["-Db_lundef=false", "-Doptimization=1", "-Dc_args=-fsanitize=fuzzer-no-link"]
    with open(BUILD.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (BUILD / "build.ninja").exists():
            env = {**os.environ, "CC": "clang-22"}
            subprocess.run(["meson", "setup", BUILD, ROOT, *options], env=env, check=True)
        subprocess.run(["ninja", "--quiet", "-C", BUILD, f"tests/fuzz/fuzz-{name}"], check=True)
    return BUILD / f"tests/fuzz/fuzz-{name}"


def agent_state_seed():
    """A thread waits on a queue whose one command waits on a user event."""

    def record(index, kind, queue=0, wait=0):
        fields = struct.pack("<QII", 32768 + index, kind, 0) + bytes(32) + struct.pack("<Q", queue)
        return (fields + bytes(48) + struct.pack("<Q", wait)).ljust(344, b"\0")

    thread = struct.pack("<iIQQ", 1, 3, 1, 32768).ljust(544, b"\0")
    head = struct.pack("<8Q", 3, 0, 0, 0, 0, 1, 1, 1)
    return head + thread + record(0, 2) + record(1, 3) + record(2, 6, 32768, 32769) + bytes(2000)


def seeds(name, folder):
    if name == "config":
        return [(ROOT / "packaging/hangwatch.conf").read_bytes().replace(b"\n#[", b"\n[")]
    if name == "agent-state":
        return [agent_state_seed()]
    if name == "text":
        texts = *PROC_TEXTS, DRIVER_TEXT, JOB_TEXT, "NVRM: Xid (PCI:0000:61:00): 109, pid=5, name=a"
        return [text.encode() for text in texts]
    if name == "report":
        bundles = sorted((ROOT / "tests/fixtures").glob("*.tar.zst"))
        texts = (subprocess.check_output(["tar", "-xOf", one, "report.json"]) for one in bundles)
        return [
            json.dumps({**r, "threads": r["threads"][:2]}).encode() for r in map(json.loads, texts)
        ]
    libraries = []
    for flags in ["-g", "-gz"], ["-s"], ["-m32"]:
        source = ROOT / "tests/programs/plugin.c"
        subprocess.run(
            ["clang-22", "-shared", "-fPIC", *flags, source, "-o", folder / "seed"], check=True
        )
        libraries.append((folder / "seed").read_bytes())
    return libraries


@pytest.mark.parametrize("name", RUNS)
def test_fuzz(name, tmp_path, request):
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    for number, seed in enumerate(seeds(name, tmp_path)):
        (corpus / str(number)).write_bytes(seed)
    seconds = request.config.getoption("fuzz")
    # In a long run, new processes take over, since some of the code frees nothing by design.
    length = (
        [f"-max_total_time={seconds}", "-fork=1", "-ignore_timeouts=0"]
        if seconds
        else [f"-runs={RUNS[name]}"]
    )
    env = {
        "ASAN_OPTIONS": f"detect_leaks={int(name != 'elf')}:allocator_may_return_null=1",
        "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1",
        "G_DEBUG": "fatal-criticals",
        "G_SLICE": "always-malloc",
        "PATH": os.defpath,
    }
    command = [build(name), "-seed=1", "-timeout=25", "-rss_limit_mb=8192", *length, corpus]
    result = subprocess.run(
        command, cwd=tmp_path, env=env, stderr=subprocess.PIPE, errors="replace"
    )
    print(result.stderr[-6000:])
    assert result.returncode == 0
