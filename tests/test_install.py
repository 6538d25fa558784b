"""The ways in which people get hangwatch: a package, a tarball, and a git URL."""

import shutil
import subprocess
import sys
from types import SimpleNamespace

import harness.sandbox
import pytest
from harness import vm
from harness.product import ROOT, Hangwatch, assert_bpf_works

pytestmark = pytest.mark.once


def run(*command, **options):
    result = subprocess.run(
        command, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options
    )
    assert result.returncode == 0, result.stdout[-5000:]
    return result.stdout


@pytest.mark.root
def test_the_package_under_systemd(installation, sandbox, test_program):
    package = ROOT / run(ROOT / "bootstrap", "package").split()[-1]
    run("lintian", "--fail-on", "error,warning", package)
    run("dpkg", "--extract", package, sandbox.folder / "package")
    packaged = Hangwatch(SimpleNamespace(prefix=sandbox.folder / "package/usr"), sandbox)
    assert_bpf_works(packaged, test_program("clients", "ioctls-and-signals").reach())
    command = ["env", f"PACKAGE={package}", sys.executable, "-m", "pytest", "-q", "--assert=plain"]
    command += [ROOT / "tests/vm/guest/installed.py", "--build", installation.folder]
    command += ["--wait-timeout", 2 * harness.sandbox.wait_timeout]
    vm.assert_success({"6.1": vm.boot(sandbox, "6.1", *command, with_systemd=True)})


def test_an_older_compiler_is_refused(sandbox):
    result = sandbox.run("meson", "setup", "build", ROOT, env={"CC": "gcc-12"})
    assert result.returncode == 1
    assert 'needs GCC 16 or later, but "gcc-12" is gcc 12.' in result.stdout


@pytest.mark.parametrize("origin", ["tarball", "git"])
def test_installed_with_the_sources_gone(installation, sandbox, origin):
    work, prefix = sandbox.folder / "work", sandbox.folder / "prefix"
    source = work / "clone"
    run("git", "clone", "--quiet", ROOT.as_uri(), source)
    if origin == "tarball":
        run("meson", "setup", work / "dist", source, "-Dtests=false")
        run("meson", "dist", "-C", work / "dist", "--no-tests", "--formats", "gztar")
        shutil.rmtree(source)
        run("tar", "-C", work, "-xf", *work.glob("dist/meson-dist/*.tar.gz"))
        (source,) = work.glob("hangwatch-*")
    run(
        "meson",
        "setup",
        work / "build",
        source,
        "--prefix",
        prefix,
        "-Dtests=false",
        "--buildtype=plain",
    )
    run("meson", "install", "-C", work / "build")
    shutil.rmtree(work)
    result = sandbox.run(
        prefix / "bin/hangwatch",
        "run",
        "--kill",
        "--",
        installation.programs / "opencl",
        "unset-event",
    )
    assert (
        result.returncode == 124
        and "deadlock, proven" in result.stderr
        and "never set" in " ".join(result.stderr.split())
    )
