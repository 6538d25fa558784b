"""A Qt window that calls a D-Bus service from its UI thread, as bus_peers.c describes."""

import sys
import time

from PyQt5.QtCore import QTimer
from PyQt5.QtDBus import QDBus, QDBusConnection, QDBusMessage
from PyQt5.QtWidgets import QApplication, QOpenGLWidget

NAME = "org.hangwatch.Test"
NO_TIMEOUT = 2**31 - 1
MODES = {"call-qtdbus": QDBus.Block, "call-qtdbus-with-events": QDBus.BlockWithGui}


def call_qtdbus() -> None:
    timeout_ms = NO_TIMEOUT if sys.argv[2] == "none" else 1000 * int(sys.argv[2])
    message = QDBusMessage.createMethodCall(NAME, "/", NAME, "Get")
    print("reached", time.time(), flush=True)
    bus.call(message, MODES[sys.argv[1]], timeout_ms)
    print("returned", flush=True)


application = QApplication(sys.argv)
bus = QDBusConnection.sessionBus()
window = QOpenGLWidget()
window.resize(64, 64)
window.show()
print("ready", flush=True)
sys.stdin.readline()
QTimer.singleShot(0, call_qtdbus)
application.exec_()
