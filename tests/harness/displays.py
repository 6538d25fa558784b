"""Real display servers, each on a display of its own."""

import os
import shutil

from .sandbox import NOBODY, wait_for

XORG_CONFIG = """
Section "ServerFlags"
    Option "AutoAddDevices" "false"
    Option "AutoAddGPU" "false"
EndSection
Section "Device"
    Identifier "card"
{device}
EndSection
Section "Screen"
    Identifier "screen"
    Device "card"
    DefaultDepth 24
EndSection
"""


def _start_x_server(sandbox, *command, env=None):
    number = sandbox.folder / f"display-{len(sandbox.started)}"
    with number.open("w") as file:
        fd = file.fileno()
        server = sandbox.start(
            *command, "-noreset", "-nolisten", "tcp", "-displayfd", fd, env=env, pass_fds=[fd]
        )
    wait_for(lambda: number.read_text().endswith("\n") or server.poll() is not None, command[0])
    assert server.poll() is None, server.log.read_text()
    display = number.read_text().strip()
    server.env = {"DISPLAY": f":{display}"}
    # A server that is killed leaves its socket behind.
    sandbox.cleanups.callback(os.unlink, f"/tmp/.X11-unix/X{display}")
    return server


def _preloading(library):
    return {"LD_PRELOAD": str(library)} if library else {}


def start_xorg(sandbox, preload=None, card=None):
    """With the dummy driver, or with modesetting on a card."""
    device = 'Driver "dummy"\nVideoRam 16384'
    if card:
        device = f'Driver "modesetting"\nOption "kmsdev" "{card}"\nOption "AccelMethod" "none"'
    (sandbox.folder / "xorg.conf").write_text(XORG_CONFIG.format(device=device))
    # Debian's Xorg command is a wrapper that may be set-id, and would drop the preload.
    program = shutil.which("Xorg", path="/usr/lib/xorg:/usr/libexec:/usr/bin")
    log = f"xorg-{len(sandbox.started)}.txt"
    options = ["-config", "xorg.conf", "-logfile", log]
    options += ["-extension", "GLX", "vt1"] if card else ["-novtswitch", "-sharevts"]
    return _start_x_server(sandbox, program, *options, env=_preloading(preload))


def start_xvfb(sandbox, preload=None):
    return _start_x_server(sandbox, "Xvfb", "-screen", "0", "640x480x24", env=_preloading(preload))


def start_weston(sandbox, preload=None):
    name = f"wayland-{len(sandbox.started)}"
    options = ["--backend=headless-backend.so", "--no-config", "--shell=kiosk-shell.so"]
    server = sandbox.start(
        "weston", *options, "--use-pixman", f"--socket={name}", env=_preloading(preload)
    )
    wait_for((sandbox.folder / "run" / name).exists, "weston")
    server.env = {"WAYLAND_DISPLAY": name}
    return server


def start_xwayland(sandbox, preload=None):
    compositor = start_weston(sandbox)
    return _start_x_server(sandbox, "Xwayland", env={**compositor.env, **_preloading(preload)})


def _start_desktop(sandbox, *command, env):
    """As an unprivileged user with a home, a runtime directory and a session bus of its own."""
    home = sandbox.folder / f"desktop-{len(sandbox.started)}"
    home.mkdir(0o700)
    user = NOBODY if os.geteuid() == 0 else None
    if user:
        os.chown(home, user, user)
    address = f"unix:path={home}/bus"
    bus_options = ["--session", "--nofork", "--print-address", f"--address={address}"]
    env = {"HOME": str(home), "XDG_RUNTIME_DIR": str(home), "G_DEBUG": "", **env}
    env["DBUS_SESSION_BUS_ADDRESS"] = address
    bus = sandbox.start("dbus-daemon", *bus_options, env={**env, "LD_PRELOAD": ""}, user=user)
    wait_for(lambda: address in bus.log.read_text(), "the session bus")
    server = sandbox.start(*command, env=env, user=user)

    def find_socket():
        assert server.poll() is None, server.log.read_text()
        return next(home.glob("wayland-?"), None)

    server.env = {"WAYLAND_DISPLAY": str(wait_for(find_socket, command[0]))}
    return server


def start_sway(sandbox, preload=None):
    config = sandbox.folder / "sway.conf"
    config.write_text("xwayland disable\noutput * mode 640x480\n")
    env = {"WLR_BACKENDS": "headless", "WLR_RENDERER": "pixman", **_preloading(preload)}
    return _start_desktop(sandbox, "sway", "--config", config, env=env)


def start_mutter(sandbox, preload=None):
    options = ["--headless", "--wayland", "--no-x11", "--virtual-monitor=640x480"]
    return _start_desktop(sandbox, "mutter", *options, env=_preloading(preload))
