"""Python commands that appear hung and then succeed. argv[1] selects the case."""

import asyncio
import concurrent.futures
import contextlib
import faulthandler
import multiprocessing
import os
import queue
import re
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator

DURATION_SECONDS = 8
BLOCKED_COMMAND = [sys.executable, "-c", "import threading; threading.Event().wait()"]


def start_daemon_thread(function: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def start_deadlocked_threads() -> threading.Thread:
    locks = [threading.Lock(), threading.Lock()]
    barrier = threading.Barrier(2)

    def acquire_both(index: int) -> None:
        with locks[index]:
            barrier.wait()
            locks[1 - index].acquire()

    start_daemon_thread(acquire_both, 0)
    return start_daemon_thread(acquire_both, 1)


def block_forever() -> None:
    threading.Event().wait()


@contextlib.contextmanager
def interrupt_after_timeout() -> Iterator[None]:
    def raise_timeout(*_: object) -> None:
        raise TimeoutError

    signal.signal(signal.SIGALRM, raise_timeout)
    signal.alarm(DURATION_SECONDS)
    with contextlib.suppress(TimeoutError):
        yield


def run_clock_loop() -> None:
    deadline = time.monotonic() + DURATION_SECONDS
    while time.monotonic() < deadline:
        pass


def run_alarm_interrupts_regex() -> None:
    with interrupt_after_timeout():
        re.match(r"(a+)+$", "a" * 64 + "b")


def run_alarm_interrupts_lock() -> None:
    lock = threading.Lock()
    with interrupt_after_timeout(), lock:
        lock.acquire()


def run_lock_released_by_timer() -> None:
    lock = threading.Lock()
    lock.acquire()
    threading.Timer(DURATION_SECONDS, lock.release).start()
    lock.acquire()


def run_spin_on_timer_thread() -> None:
    results: list[bool] = []
    threading.Timer(DURATION_SECONDS, results.append, [True]).start()
    while not results:
        pass


def run_join_timeout_on_deadlock() -> None:
    start_deadlocked_threads().join(DURATION_SECONDS)


def run_retry_count_on_empty_queue() -> None:
    """Only a loop counter bounds the wait; the timeouts repeat identically."""
    messages: queue.Queue[str] = queue.Queue()
    for _ in range(DURATION_SECONDS * 10):
        with contextlib.suppress(queue.Empty):
            messages.get(timeout=0.1)


def run_subprocess_timeout() -> None:
    with contextlib.suppress(subprocess.TimeoutExpired):
        subprocess.run(BLOCKED_COMMAND, timeout=DURATION_SECONDS)


def run_full_pipe_until_timeout() -> None:
    """wait() with an undrained pipe is a deadlock that only the timeout resolves."""
    with subprocess.Popen(["head", "-c", "1M", "/dev/zero"], stdout=subprocess.PIPE) as child:
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(DURATION_SECONDS)
        child.communicate()


def run_faulthandler_watchdog() -> None:
    """The watchdog is a native thread with no Python frames."""
    child = os.fork()
    if child == 0:
        with open(os.devnull, "w") as output:
            faulthandler.dump_traceback_later(DURATION_SECONDS, exit=True, file=output)
            start_deadlocked_threads().join()
    os.waitpid(child, 0)


def run_asyncio_task_cycle() -> None:
    async def acquire_both(first: asyncio.Lock, second: asyncio.Lock) -> None:
        async with first:
            await asyncio.sleep(0)
            await second.acquire()

    async def supervise_tasks() -> None:
        first, second = asyncio.Lock(), asyncio.Lock()
        tasks = asyncio.gather(acquire_both(first, second), acquire_both(second, first))
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(tasks, DURATION_SECONDS)

    asyncio.run(supervise_tasks())


def run_asyncio_yield_loop() -> None:
    async def poll_task() -> None:
        task = asyncio.create_task(asyncio.sleep(DURATION_SECONDS))
        while not task.done():
            await asyncio.sleep(0)

    asyncio.run(poll_task())


def run_asyncio_subprocess() -> None:
    async def wait_for_child() -> None:
        child = await asyncio.create_subprocess_exec("sleep", str(DURATION_SECONDS))
        await child.wait()

    asyncio.run(wait_for_child())


def run_pool_slow_task() -> None:
    with multiprocessing.Pool(3) as pool:
        pool.map(time.sleep, [0, 0, DURATION_SECONDS])


def run_pool_lost_task() -> None:
    """The worker exits during its task, so the result never arrives."""
    with multiprocessing.Pool(1) as pool, contextlib.suppress(multiprocessing.TimeoutError):
        pool.apply_async(os._exit, [0]).get(DURATION_SECONDS)


def run_fork_with_held_lock() -> None:
    lock = threading.Lock()
    with lock:
        child = multiprocessing.get_context("fork").Process(target=lock.acquire)
        child.start()
    child.join(DURATION_SECONDS)
    child.kill()
    child.join()


def run_executor_self_dependency() -> None:
    with concurrent.futures.ThreadPoolExecutor(1) as executor:
        executor.submit(lambda: executor.submit(int).result(DURATION_SECONDS)).exception()


def run_sqlite_busy_timeout() -> None:
    with contextlib.closing(sqlite3.connect("database")) as owner:
        owner.execute("BEGIN EXCLUSIVE")
        with contextlib.suppress(sqlite3.OperationalError):
            sqlite3.connect("database", timeout=DURATION_SECONDS).execute("BEGIN EXCLUSIVE")


def run_connect_backoff() -> None:
    with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
        server.bind("socket")
        threading.Timer(DURATION_SECONDS - 0.5, server.listen).start()
        delay_seconds = 0.125
        while client.connect_ex("socket") != 0:
            time.sleep(delay_seconds)
            delay_seconds = min(delay_seconds * 2, 2)


def run_mutual_send_until_shutdown() -> None:
    """Both TCP peers fill their buffers, and neither reads."""

    def send_forever(connection: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while True:
                connection.sendall(bytes(65536))

    with socket.create_server(("127.0.0.1", 0)) as server:
        client = socket.create_connection(server.getsockname())
        start_daemon_thread(send_forever, server.accept()[0])
        threading.Timer(DURATION_SECONDS, client.shutdown, [socket.SHUT_RDWR]).start()
        send_forever(client)


def run_join_during_shutdown() -> None:
    start_daemon_thread(block_forever)
    threading.Thread(target=time.sleep, args=[DURATION_SECONDS]).start()


if __name__ == "__main__":
    globals()[f"run_{sys.argv[1]}"]()
