"""Packaged GPU programs, each kept at work until it is ended."""

import glob
import os

from .sandbox import children_of, proc_text, wait_for

WEBGL_PAGE = """<canvas id="view" width="200" height="200"></canvas><script>
const gl = view.getContext("webgl");
(function draw(time) {
    gl.clearColor(time % 1000 / 1000, 0, 0, 1);
    gl.clear(gl.COLOR_BUFFER_BIT);
    setTimeout(() => requestAnimationFrame(draw), 100);
})(0);
</script>"""


def starpu_example(name):
    return glob.glob(f"/usr/lib/*/starpu/examples/{name}")[0]


COMMANDS = {
    "glxgears": lambda: ["glxgears"],
    "vkcube": lambda: ["vkcube", "--width", "200", "--height", "200"],
    "clpeak": lambda: ["clpeak"],
    "cholesky": lambda: [starpu_example("cholesky_implicit"), "-size", "7680"],
    "x11perf": lambda: ["x11perf", "-repeat", "1000", "-time", "1", "-rect500", "-copywinwin500"],
}


def start_once(sandbox, name, server):
    return sandbox.start(*COMMANDS[name](), env=server.env)


def start_repeatedly(sandbox, name, server):
    """The shell ends if the program fails, so a live shell means a program that works."""
    return sandbox.start(
        "sh", "-c", 'while "$@"; do sleep 0.2; done', "sh", *COMMANDS[name](), env=server.env
    )


def await_library(process, name):
    wait_for(lambda: name in proc_text(process.pid, "maps"), f"{process.args[0]} to load {name}")


def start_chromium(sandbox, server, user=None):
    page = sandbox.folder / "webgl.html"
    page.write_text(WEBGL_PAGE)
    browser = sandbox.start(
        "chromium",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--ignore-gpu-blocklist",
        "--enable-unsafe-swiftshader",
        f"--user-data-dir={sandbox.folder}/chromium",
        page.as_uri(),
        env={**server.env, **({"XDG_RUNTIME_DIR": str(sandbox.folder)} if user else {})},
        user=user,
    )
    wait_for(lambda: children_of(browser.pid), "Chromium to start")
    return browser
