"""For the checks in tests/cluster, which run real servers where nothing else can reach them."""

import ctypes
import os
import re
import socket
import subprocess
import sys

from .product import ROOT

CLONE_NEWNS, CLONE_NEWUTS, CLONE_NEWNET = 0x20000, 0x4000000, 0x40000000


def _run(*command, **options):
    return subprocess.run(command, check=True, text=True, **options).stdout


def install(*packages):
    env = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    _run("apt-get", "install", "-y", "-qq", "--no-install-recommends", *packages, env=env)


def _unpack(packages):
    """Installing them would start their services."""
    folder = ROOT / "build/cluster" / packages[0]
    if not (folder / "done").exists():
        folder.mkdir(parents=True, exist_ok=True)
        simulation = ["apt-get", "install", "--simulate", "--reinstall", "--no-install-recommends"]
        needed = re.findall(r"^Inst (\S+)", _run(*simulation, *packages, capture_output=True), re.M)
        _run("apt-get", "download", "-qq", "-o", "APT::Sandbox::User=root", *needed, cwd=folder)
        for archive in folder.glob("*.deb"):
            _run("dpkg", "-x", archive, folder)
            archive.unlink()
        (folder / "done").touch()
    return folder


def isolate(*packages):
    """Leaves this process with loopback alone, and with `packages` laid over its own /usr."""
    if os.geteuid() != 0:
        sys.exit("run this as root: it makes network and mount namespaces")
    unpacked = packages and _unpack(packages)
    if ctypes.CDLL(None).unshare(CLONE_NEWNS | CLONE_NEWUTS | CLONE_NEWNET) != 0:
        sys.exit("the kernel refused to make namespaces")
    _run("mount", "--make-rprivate", "/")
    if unpacked:
        _run("mount", "-t", "overlay", "-o", f"lowerdir={unpacked}/usr:/usr", "overlay", "/usr")
    socket.sethostname("localhost")
    _run("ip", "link", "set", "lo", "up")
    # getaddrinfo takes a machine with only 127.0.0.1 to have no IPv4.
    _run("ip", "address", "add", "127.0.0.2/8", "dev", "lo")
