"""The relocatable archive, on a system that has none of its libraries."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness.product import ROOT, Hangwatch, assert_bpf_works, functions

pytestmark = [pytest.mark.once, pytest.mark.root]

ENTER_ROOT = 'mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" && exec chroot "$0" "$@"'
# All but glibc's own are hidden, so that a library that the archive lacks cannot be found.
GLIBC_FILES = ("ld-linux", "libc.so", "libm.so", "libpthread.so", "libdl.so", "librt.so", "gconv")


def fetch_debian_13():
    """The required packages alone, unpacked."""
    root = ROOT / "build/debian-13"
    if not root.exists():
        partial = root.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        command = ["/usr/sbin/debootstrap", "--variant=minbase", "--foreign", "trixie", partial]
        subprocess.run(command, check=True)
        shutil.rmtree(partial / "var/cache/apt")
        # In a container, debootstrap makes this a link.
        subprocess.run(["rm", "-d", partial / "proc"], check=True)
        (partial / "proc").mkdir()
        partial.rename(root)
    return root


def test_the_tarball_on_bare_debian_13(installation, sandbox, test_program):
    archive = subprocess.check_output([ROOT / "bootstrap", "tarball"], text=True).strip()
    root = sandbox.folder / "root"
    subprocess.run(["cp", "--archive", fetch_debian_13(), root], check=True)
    assert (root / "etc/debian_version").read_text().startswith("13")
    for path in (root / "usr/lib/x86_64-linux-gnu").iterdir():
        if path.is_file() and not path.name.startswith(GLIBC_FILES):
            path.unlink()
    prefix = Path("/opt/hang watch")
    outer_prefix = root / prefix.relative_to("/")
    outer_prefix.mkdir(parents=True)
    subprocess.run(["tar", "-xf", archive, "--strip-components=1", "-C", outer_prefix], check=True)
    shutil.copy(installation.programs / "processes", root)

    def run_inside(*arguments, **variables):
        isolation = ["unshare", "--mount", "--net", "sh", "-c", ENTER_ROOT, root]
        env = {"HANGWATCH_STORE": "/store", "TMPDIR": "/tmp", "XDG_RUNTIME_DIR": "/run"}
        return sandbox.run(*isolation, *arguments, env={**env, **variables})

    cli = prefix / "bin/hangwatch"
    result = run_inside(cli, "run", "--kill", "--json", "--", "/processes", "relock")
    assert result.returncode == 124, result.stdout + result.stderr
    report = json.loads(result.stdout[result.stdout.index("{") :])
    assert (report["verdict"]["kind"], report["verdict"]["certainty"]) == ("deadlock", "proven")
    assert "main" in functions(report["threads"][0]) and "ioctls" in report["threads"][0]
    assert "deadlock, proven" in run_inside(cli, "show", "--symbolize").stdout
    doctor = run_inside(cli, "doctor")
    assert doctor.returncode == 0 and "BPF works" in doctor.stdout, doctor.stdout + doctor.stderr

    # On this machine, which has the drivers that the agent needs.
    hangwatch = Hangwatch(
        SimpleNamespace(prefix=outer_prefix, programs=installation.programs), sandbox
    )
    assert_bpf_works(hangwatch, test_program("clients", "ioctls-and-signals").reach())
    assert hangwatch.hung_report("opencl", "unset-event")["api"]["commands"]
    loaded = sandbox.run("ldd", hangwatch.agent).stdout.splitlines()
    bundled = [line.split()[0] for line in loaded if os.fspath(outer_prefix) in line]
    assert bundled and all("-hangwatch.so" in soname for soname in bundled), loaded
    suite = sandbox.run(outer_prefix / "tests/gpu/run", "--suite=opencl", "--only=*steps")
    assert suite.stdout.endswith("1 right, 0 wrong\n"), suite.stdout + suite.stderr
