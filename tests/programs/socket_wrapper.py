"""Makes a Wayland socket and its lock, and passes only the socket to a compositor, as KWin's
wrapper does. It then rests in an event loop of its own.

usage: socket_wrapper.py PATH COMMAND...
"""

import fcntl
import os
import select
import socket
import subprocess
import sys

path, *command = sys.argv[1:]
with open(f"{path}.lock", "w") as lock, socket.socket(socket.AF_UNIX) as listener:
    fcntl.flock(lock, fcntl.LOCK_EX)
    listener.bind(path)
    listener.listen()
    env = {**os.environ, "SOCKET_FD": str(listener.fileno())}
    compositor = subprocess.Popen(command, env=env, pass_fds=[listener.fileno()])
    with select.epoll() as epoll:
        epoll.register(os.pidfd_open(compositor.pid), select.EPOLLIN)
        epoll.poll()
