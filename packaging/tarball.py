"""Packs a meson build and the libraries that it needs into one relocatable archive.

Usage: tarball.py BUILD_DIRECTORY OUTPUT_DIRECTORY
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE_DIRECTORY = Path(__file__).resolve().parents[1]
SYSTEM_LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
# Opened by name at run time (lib/lazy.h). libdebuginfod is left to the host, which keeps its TLS
# libraries up to date.
LAZY_LIBRARIES = ("libarchive.so.13", "libsystemd.so.0")
# The host's GPU drivers and NSS modules need the host's own C library.
GLIBC = re.compile(r"ld-linux.*|lib(c|m|dl|pthread|rt|resolv)\.so\.\d+")


def run_command(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def is_elf_file(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(b"\x7fELF")


def list_dependencies(path: Path) -> list[str]:
    names = run_command("patchelf", "--print-needed", path).split()
    return [name for name in names if not GLIBC.fullmatch(name)]


def get_private_name(soname: str) -> str:
    """The agent shares a process with the host's libraries, and must not take their sonames."""
    return soname if soname in LAZY_LIBRARIES else soname.replace(".so", "-hangwatch.so", 1)


def relink_file(path: Path, library_directory: Path) -> None:
    run_command("strip", "--strip-debug", path)
    for name in list_dependencies(path):
        run_command("patchelf", "--replace-needed", name, get_private_name(name), path)
    relative_path = os.path.relpath(library_directory, path.parent)
    run_command("patchelf", "--set-rpath", f"$ORIGIN/{relative_path}", path)


def copy_licence(soname: str, root: Path) -> None:
    owner = run_command("dpkg-query", "--search", f"*/x86_64-linux-gnu/{soname}")
    package = owner.partition(":")[0]
    version = run_command("dpkg-query", "--show", "--showformat=${Version}", f"{package}:amd64")
    target = root / "share/doc/hangwatch/licences" / f"{package}_{version.rpartition(':')[2]}"
    shutil.copy(f"/usr/share/doc/{package}/copyright", target)


def bundle_libraries(root: Path) -> None:
    library_directory = root / "lib/hangwatch"
    library_directory.mkdir(parents=True)
    licence_directory = root / "share/doc/hangwatch/licences"
    shutil.copytree("/usr/share/common-licenses", licence_directory / "common-licenses")
    shutil.copy(SOURCE_DIRECTORY / "packaging/debian/copyright", licence_directory / "hangwatch")
    copy_licence("libbpf.so.1", root)

    files = list(filter(is_elf_file, root.rglob("*")))
    pending = [*LAZY_LIBRARIES, *(name for path in files for name in list_dependencies(path))]
    for soname in pending:
        target = library_directory / get_private_name(soname)
        if not target.exists():
            shutil.copy(SYSTEM_LIBRARIES / soname, target)
            run_command("patchelf", "--set-soname", target.name, target)
            copy_licence(soname, root)
            pending += list_dependencies(target)
            files.append(target)
    for path in files:
        relink_file(path, library_directory)


def make_tarball(build_directory: Path, output_directory: Path) -> Path:
    version = run_command(build_directory / "cli/hangwatch", "--version").split()[-1]
    name = f"hangwatch-{version}-linux-x86_64"
    archive = output_directory / f"{name}.tar.gz"
    with tempfile.TemporaryDirectory() as staging:
        install = ["meson", "install", "--quiet", "--no-rebuild", "-C", build_directory]
        run_command(*install, "--destdir", staging)
        root = Path(staging, name)
        next(Path(staging).glob("**/bin/hangwatch")).parents[1].rename(root)
        bundle_libraries(root)
        for directory in "tests/gpu", "tests/harness":
            ignored = shutil.ignore_patterns("__pycache__")
            shutil.copytree(SOURCE_DIRECTORY / directory, root / directory, ignore=ignored)
        shutil.copy(SOURCE_DIRECTORY / "README.md", root)
        owner = ["--owner=0", "--group=0", "--mode=u+w,go-w,a+rX", "--sort=name"]
        run_command("tar", "--create", "--gzip", "--file", archive, *owner, "-C", staging, name)
    return archive


if __name__ == "__main__":
    print(make_tarball(*(Path(argument).resolve() for argument in sys.argv[1:])))
