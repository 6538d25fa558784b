"""Formatters and linters, on every source file."""

import os
import platform
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.product import ROOT

QUICK_FILE_COUNT = 8


def sources(*suffixes):
    folders = (path for path in ROOT.iterdir() if not path.name.startswith((".", "build")))
    return sorted(
        path for folder in folders for path in folder.rglob("*") if path.suffix in suffixes
    )


def list_changed_sources():
    """The newest few that differ from the last commit."""
    command = ["git", "status", "--porcelain", "--untracked-files=all"]
    lines = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    changed = {ROOT / line.split()[-1] for line in lines} & set(sources(".c", ".cpp"))
    return sorted(changed, key=os.path.getmtime)[-QUICK_FILE_COUNT:]


def complaints(*command):
    result = subprocess.run(
        ["nice", "-n", "19", *command], cwd=ROOT, capture_output=True, text=True
    )
    return result.stdout + result.stderr if result.returncode else ""


def test_clang_format():
    assert not complaints(
        "clang-format-22", "--dry-run", "--Werror", *sources(".c", ".h", ".cpp", ".cu")
    )


@pytest.mark.once
@pytest.mark.filler
def test_clang_tidy(installation, request):
    common_flags = ["-std=gnu23", f"-I{ROOT}", f'-DARCH_HEADER="lib/arch/{platform.machine()}.h"']

    def tidy(path):
        if path.name.endswith(".bpf.c"):
            flags = [
                "-target",
                "bpf",
                "-O2",
                *common_flags,
                f'-DARCH_PROBES_HEADER="probes/{platform.machine()}.h"',
                "-idirafter",
                f"/usr/include/{platform.machine()}-linux-gnu",
            ]
            return "".join(
                complaints(
                    "clang-tidy-22", "--quiet", path, "--", *flags, f"-DPROBE_SET=PROBE_SET_{name}"
                )
                for name in (("TRACEPOINTS", "FENTRY_32") if path.name == "probes.bpf.c" else ("",))
            )
        if path.parent.name == "fuzz":
            # These are in another build, so clang-tidy would guess their flags.
            includes = subprocess.check_output(["pkg-config", "--cflags", "glib-2.0"], text=True)
            flags = [*common_flags, "-D_GNU_SOURCE", *includes.replace("-I", "-isystem").split()]
            return complaints("clang-tidy-22", "--quiet", path, "--", *flags)
        return complaints("clang-tidy-22", "--quiet", "-p", installation.build, path)

    paths = list_changed_sources() if request.config.getoption("quick") else sources(".c", ".cpp")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = "".join(pool.map(tidy, paths))
    assert not found, found


def test_initializers_are_empty_not_zero():
    """Since GCC 15, {0} clears only the first member of a union."""
    assert not [path for path in sources(".c", ".h") if re.search(r"\{ ?0 ?\}", path.read_text())]


def test_python():
    assert not complaints("black", "--check", "--diff", "--line-length=100", *sources(".py"))
    assert not complaints(
        "flake8", "--max-line-length=100", "--extend-ignore=E203", *sources(".py")
    )


def test_shell():
    assert not complaints(
        "shellcheck", "bootstrap", ".ci/run", "tests/gpu/run", *sources(".sh", ".bash")
    )
