"""A Qt window whose UI thread waits, in vain or not. It speaks as test_program.h describes."""

import os
import queue
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable

from PyQt5.QtCore import QMetaObject, QMutex, QObject, QProcess, Qt, QThread, QTimer, pyqtSlot
from PyQt5.QtWidgets import QApplication, QDialog, QOpenGLWidget

FOR_EVER_SECONDS = 600
workers = []
is_requested = []


class Callee(QObject):
    def __init__(self, function: Callable[[], object]):
        super().__init__()
        self.function = function

    @pyqtSlot()
    def call(self) -> None:
        self.function()


def announce(*words: object) -> None:
    print(" ".join(map(str, words)) + "\n", end="", flush=True)


def announce_culprit() -> None:
    announce("culprit", os.getpid(), threading.get_native_id())


def start_worker(function: Callable[[], object]) -> Callee:
    thread, callee = QThread(), Callee(function)
    callee.moveToThread(thread)
    thread.start()
    workers.append((thread, callee))
    return callee


def call_and_wait(callee: Callee) -> None:
    QMetaObject.invokeMethod(callee, "call", Qt.BlockingQueuedConnection)


def blocking_calls() -> None:
    on_ui_thread = Callee(print)

    def ask_ui_thread() -> None:
        announce_culprit()
        call_and_wait(on_ui_thread)

    announce_culprit()
    call_and_wait(start_worker(ask_ui_thread))


def mutex_order() -> None:
    scene, textures, is_held = QMutex(), QMutex(), threading.Event()

    def load_textures() -> None:
        textures.lock()
        announce_culprit()
        is_held.set()
        scene.lock()

    scene.lock()
    QMetaObject.invokeMethod(start_worker(load_textures), "call", Qt.QueuedConnection)
    is_held.wait()
    announce_culprit()
    textures.lock()


def thread_never_quits() -> None:
    start_worker(print).thread().wait()


def full_pipe() -> None:
    subprocess.Popen(["head", "-c", "1000000", "/dev/zero"], stdout=subprocess.PIPE).wait()


def result_never_comes() -> None:
    queue.Queue().get()


def child_awaits_input() -> None:
    child = QProcess()
    child.start("sort", [])
    child.waitForFinished(-1)


def retries_and_logs() -> None:
    thread = start_worker(print).thread()
    while not thread.wait(300):
        print("still waiting", flush=True)


def opens_fifo() -> None:
    os.mkfifo("image.png")
    open("image.png").close()


def modal_dialog() -> None:
    QDialog().exec_()


def sleeping_worker() -> None:
    call_and_wait(start_worker(lambda: time.sleep(FOR_EVER_SECONDS)))


def stepping_worker() -> None:
    call_and_wait(start_worker(lambda: [time.sleep(0.1) for _ in range(10 * FOR_EVER_SECONDS)]))


def unsignalled_worker() -> None:
    """The worker finds its task by polling, so no wake-up connects it to the UI thread."""
    is_requested.append(True)
    threading.Event().wait()


def poll_for_task() -> None:
    while not is_requested:
        time.sleep(1.2)
    for _ in range(10 * FOR_EVER_SECONDS):
        sum(range(20000))
        time.sleep(0.1)


def worker_awaits_input() -> None:
    call_and_wait(start_worker(sys.stdin.readline))


def sleeping_child() -> None:
    subprocess.run(["sleep", str(FOR_EVER_SECONDS)])


def mix_audio() -> None:
    while True:
        sum(range(2000))
        time.sleep(0.02)


def run_scenario() -> None:
    announce("reached", time.time())
    globals()[sys.argv[1].replace("-", "_")]()


application = QApplication(sys.argv)
window = QOpenGLWidget()
window.resize(64, 64)
window.show()
pollers = [poll_for_task] if sys.argv[1] == "unsignalled-worker" else []
for target in *pollers, mix_audio, socket.create_server(("127.0.0.1", 0)).accept:
    threading.Thread(target=target, daemon=True).start()
announce("ready")
sys.stdin.readline()
QTimer.singleShot(500, run_scenario)
application.exec_()
