"""Boots Debian's kernels under QEMU, on this machine's own files, and runs pytest inside."""

import lzma
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from .product import ROOT

KERNELS = {"6.1": "linux-image-amd64", "6.12": "linux-image-6.12-amd64"}
ROOT_MODULES = ["virtio_pci", "9pnet_virtio", "9p", "overlay"]

# The host's root is shared read-only, under an overlay that is lost at power-off.
INIT = """#!/busybox sh
set -e
for module in /modules/*; do /busybox insmod $module; done
options=trans=virtio,version=9p2000.L,msize=512000
/busybox mkdir /lower /changes /new
/busybox mount -t 9p -o $options,ro,cache=loose root /lower
/busybox mount -t tmpfs changes /changes
/busybox mkdir /changes/upper /changes/work
/busybox mount -t overlay -o lowerdir=/lower,upperdir=/changes/upper,workdir=/changes/work root /new
/busybox mount -t devtmpfs dev /new/dev
/busybox mkdir -p /new/dev/pts /new/dev/shm /new/mnt/shared /new/lib/modules
/busybox mount -t devpts pts /new/dev/pts
/busybox mount -t proc proc /new/proc
/busybox mount -t sysfs sys /new/sys
/busybox mount -t debugfs debug /new/sys/kernel/debug
/busybox mount -t tmpfs run /new/run
/busybox mount -t 9p -o $options shared /new/mnt/shared
/busybox mount -o bind /lower$MODULES /new/lib/modules
exec /busybox switch_root /new /bin/sh /mnt/shared/init
"""

JOB = """export PATH={path}
{command} >/mnt/shared/log 2>&1
echo $? >/mnt/shared/status; sync; echo o >/proc/sysrq-trigger; sleep 60
"""
# Only the journal and the bus are started: the host's other services are not ours to run.
SYSTEMD_INIT = """mkdir -p /run/systemd/system
for unit in /lib/systemd/system/sysinit.target.wants/*; do
    case $unit in *journald*) ;; *) rm -f $unit ;; esac
done
rm -rf /etc/systemd/system/*.wants /lib/systemd/system/timers.target.wants /etc/fstab /.dockerenv
cat >/run/systemd/system/job.service <<END
[Unit]
Wants=dbus.service
After=dbus.service
[Service]
ExecStart=/bin/sh /mnt/shared/job
END
exec /lib/systemd/systemd --unit=job.service
"""


def _output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout


def _unpack_image(image, target):
    """Emulated, the kernel takes seconds to decompress itself."""
    data = image.read_bytes()
    start = (data[0x1F1] + 1) * 512 + int.from_bytes(data[0x248:0x24C], "little")
    payload = data[start : start + int.from_bytes(data[0x24C:0x250], "little") - 4]
    is_xz = payload.startswith(b"\xfd7zXZ")
    target.write_bytes(lzma.decompress(payload) if is_xz else _output("zstd", "-d", input=payload))


def _make_initrd(folder, version):
    tree = folder / "initrd-tree"
    (tree / "modules").mkdir(parents=True)
    shutil.copy("/bin/busybox", tree)
    (tree / "init").write_text(INIT)
    (tree / "init").chmod(0o755)
    command = ["/sbin/modprobe", "-d", folder, "-S", version, "--show-depends", "-a", *ROOT_MODULES]
    paths = dict.fromkeys(re.findall(r"^insmod (\S+)", _output(*command, text=True), re.M))
    for position, path in enumerate(paths):
        data = Path(path).read_bytes()
        module = tree / f"modules/{position:02}.ko"
        module.write_bytes(lzma.decompress(data) if path.endswith(".xz") else data)
    names = "".join(f"{path.relative_to(tree)}\n" for path in sorted(tree.rglob("*")))
    archive = _output("cpio", "--quiet", "-o", "-H", "newc", input=names.encode(), cwd=tree)
    (folder / "initrd").write_bytes(archive)


def fetch_kernel(series):
    """Downloads and unpacks it, unless that has been done. Returns its folder."""
    folder = ROOT / "build/kernels" / series
    if (folder / "initrd").exists() and (folder / "initrd-tree/init").read_text() == INIT:
        return folder
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    package = re.search(
        r"Depends: (\S+)", _output("apt-cache", "depends", KERNELS[series], text=True)
    )[1]
    _output("apt-get", "download", "-qq", "-o", "APT::Sandbox::User=root", package, cwd=folder)
    (archive,) = folder.glob("*.deb")
    _output("dpkg", "-x", archive, folder)
    archive.unlink()
    if (folder / "usr/lib/modules").exists():
        (folder / "lib").symlink_to("usr/lib")
    version = package.removeprefix("linux-image-")
    _output("/sbin/depmod", "-b", folder, version)
    _unpack_image(folder / f"boot/vmlinuz-{version}", folder / "vmlinux")
    _make_initrd(folder, version)
    return folder


def boot(sandbox, series, *command, with_systemd=False):
    """Starts a machine that runs `command` and powers off."""
    kernel = fetch_kernel(series)
    shared = sandbox.folder / f"linux-{series}"
    shared.mkdir()
    job = JOB.format(path=sandbox.env["PATH"], command=shlex.join(map(str, command)))
    (shared / "job").write_text(job)
    (shared / "init").write_text(SYSTEMD_INIT if with_systemd else job)
    options = "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests"
    machine = sandbox.start(
        *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "qemu64", "-smp", 1, "-m", 1536),
        *("-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"),
        *("-serial", f"file:{shared}/console", "-device", "VGA", "-device", "virtio-gpu-pci"),
        *("-kernel", kernel / "vmlinux", "-initrd", kernel / "initrd"),
        *("-append", f"{options} MODULES={(kernel / 'lib/modules').resolve()}"),
        "-virtfs",
        "local,path=/,mount_tag=root,security_model=none,readonly=on,multidevs=remap",
        *("-virtfs", f"local,path={shared},mount_tag=shared,security_model=none"),
    )
    machine.shared = shared
    return machine


def assert_success(machines):
    statuses = {}
    for series, machine in machines.items():
        machine.wait(600)
        files = [path for path in machine.shared.iterdir() if path.is_file()]
        texts = {path.name: path.read_text(errors="replace") for path in files}
        print(series, texts.get("log"), texts.get("console"), machine.log.read_text())
        statuses[series] = texts.get("status")
    assert statuses == dict.fromkeys(machines, "0\n")
