#!/usr/bin/python3
"""Runs a desktop under the daemon, in use and at rest by turns. Fails if a bundle is saved, and
prints what the daemon costs. Needs root and these packages, beyond the test suite's:

blender chromium-bsu default-jdk gtk-3-examples mpv qtwayland5 xdotool

usage: desktop.py BUILD [MINUTES]
"""

import collections
import random
import re
import sys
import time
from pathlib import Path
from subprocess import Popen

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import applications, displays, pythons  # noqa: E402
from harness.product import Hangwatch, Installation  # noqa: E402
from harness.sandbox import Sandbox  # noqa: E402
from harness.timing import get_cpu_seconds  # noqa: E402

STARTUP_SECONDS = 60
USE_SECONDS, REST_SECONDS = 90, 150
WINDOW_WIDTH, WINDOW_HEIGHT = 320, 240

JAVA_WINDOW = """import javax.swing.*;
public class Editor {
    public static void main(String[] arguments) {
        SwingUtilities.invokeLater(() -> {
            JFrame frame = new JFrame();
            frame.add(new JTextArea("text"));
            frame.setSize(200, 200);
            frame.setVisible(true);
        });
    }
}"""
QT_WINDOW = """from PyQt5.QtWidgets import *
application = QApplication([])
window = QSplitter()
window.addWidget(QOpenGLWidget())
window.addWidget(QTextEdit())
window.resize(200, 200)
window.show()
application.exec_()"""
MPV = "mpv --vo=gpu --gpu-sw=yes --ao=null --no-terminal --geometry=160x120 --force-window".split()
VIDEO = "av://lavfi:testsrc=size=64x48:rate=5"


def start_programs(sandbox: Sandbox, server: Popen, compositor: Popen) -> dict[str, Popen]:
    (sandbox.folder / "Editor.java").write_text(JAVA_WINDOW)
    on_x = {**server.env, "G_DEBUG": "", "ALSOFT_DRIVERS": "null", "HOME": str(sandbox.folder)}
    on_wayland = {**compositor.env, "G_DEBUG": "", "QT_QPA_PLATFORM": "wayland"}
    commands = {
        "mpv": ([*MPV, "--loop", VIDEO], on_x),
        "mpv, paused": ([*MPV, "--pause", VIDEO], on_x),
        "mpv, idle": ([*MPV, "--idle"], on_wayland),
        "Blender": (["blender", "-p", 0, 0, WINDOW_WIDTH, WINDOW_HEIGHT], on_x),
        "GTK": (["gtk3-demo", "--run=glarea"], on_x),
        "GTK on Wayland": (["gtk3-demo", "--run=glarea"], on_wayland),
        "Qt": ([pythons.SYSTEM, "-c", QT_WINDOW], on_x),
        "Qt on Wayland": ([pythons.SYSTEM, "-c", QT_WINDOW], on_wayland),
        "Java": (["java", "-Dsun.java2d.opengl=true", "Editor.java"], on_x),
        "SDL game": (["nice", "/usr/games/chromium-bsu", "--window", "--vidmode", 0], on_x),
    }
    programs = {name: sandbox.start(*words, env=env) for name, (words, env) in commands.items()}
    return {**programs, "Chromium": applications.start_chromium(sandbox, server)}


def use_next_window(sandbox: Sandbox, server: Popen, generator: random.Random) -> None:
    found = sandbox.run("xdotool", "search", "--onlyvisible", "--name", ".", env=server.env)
    window = generator.choice(found.stdout.split())
    # Blender's and the game's menus could quit them, so the pointer only moves and scrolls.
    position = generator.randrange(150), generator.randrange(110)
    actions = ["windowraise", window, "mousemove", "--window", window, *position]
    sandbox.run("xdotool", *actions, "click", generator.choice([4, 5]), env=server.env)


def main() -> None:
    minutes = float(sys.argv[2]) if len(sys.argv) > 2 else 60
    with Sandbox() as sandbox, Installation(Path(sys.argv[1])) as installation:
        hangwatch = Hangwatch(installation, sandbox)
        daemon = hangwatch.start_daemon()
        server, compositor = displays.start_xorg(sandbox), displays.start_weston(sandbox)
        programs = start_programs(sandbox, server, compositor)
        time.sleep(STARTUP_SECONDS)
        for name, program in programs.items():
            assert program.poll() is None, f"{name}: {program.log.read_text()}"
            hangwatch.run("watch", program.pid)
        names = {pid: client["name"] for pid, client in hangwatch.clients().items()}
        log_length, cpu_seconds = len(hangwatch.log()), get_cpu_seconds(daemon.pid)
        generator, started_at, seen = random.Random(1), time.monotonic(), set()
        while (elapsed := time.monotonic() - started_at) < 60 * minutes:
            if elapsed % (USE_SECONDS + REST_SECONDS) < USE_SECONDS:
                use_next_window(sandbox, server, generator)
            for bundle in set(hangwatch.bundles()) - seen:
                seen.add(bundle)
                print(hangwatch.text("show", bundle), flush=True)
            time.sleep(2)
        share = (get_cpu_seconds(daemon.pid) - cpu_seconds) / elapsed
        names |= {pid: client["name"] for pid, client in hangwatch.clients().items()}
        results = re.findall(r"pid (\d+): ([\w-]+ after \w+)", hangwatch.log()[log_length:])
        print(f"{len(names)} clients, {elapsed / 60:.0f} minutes: {len(seen)} bundles")
        print(f"the daemon and its workers: {share:.2%} of a core, {len(results)} captures")
        for (pid, result), count in collections.Counter(results).most_common():
            print(f"{count:6} {names.get(int(pid), '?')} ({pid}): {result}")
        ended = [name for name, program in programs.items() if program.poll() is not None]
        sys.exit(f"ended early: {ended}" if ended else len(seen) > 0)


if __name__ == "__main__":
    main()
