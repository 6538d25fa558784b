"""Python test programs. They speak as those in C do: see test_program.h."""

import asyncio
import ctypes
import json
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback


def announce(*words):
    os.write(1, " ".join(map(str, words)).encode() + b"\n")


def announce_reached():
    announce("reached", time.time())


def announce_culprit():
    announce("culprit", os.getpid(), threading.get_native_id())


def gil_and_mutex(library):
    locked = threading.Event()

    def refresh():
        announce_culprit()
        locked.set()
        time.sleep(0.5)  # wants the GIL back

    callback = ctypes.CFUNCTYPE(None)(refresh)
    threading.Thread(target=ctypes.CDLL(library).with_cache_locked, args=[callback]).start()
    locked.wait()
    announce_culprit()
    announce_reached()
    ctypes.PyDLL(library).read_cache()  # keeps the GIL


def load_batches(requests, batches):
    while True:
        if requests.get() == 3:
            os.kill(os.getpid(), signal.SIGKILL)
        batches.put("batch")


def killed_worker():
    context = multiprocessing.get_context("fork")
    requests, batches = context.Queue(), context.Queue()
    for _ in range(3):
        context.Process(target=load_batches, args=[requests, batches]).start()
    for step in range(4):
        requests.put(step)
        if step == 3:
            announce_reached()
        batches.get()


def stale_lock(path):
    open(path, "w").close()
    announce_reached()
    while os.path.exists(path):
        time.sleep(0.9)


def counting():
    announce_reached()
    count = 0
    while True:
        count += 1


def counting_in_turns():
    threading.Thread(target=counting).start()
    counting()


def polling_a_flag(done=False):
    announce_culprit()
    announce_reached()
    while not done:
        pass


def assorted(library):
    """Parks threads under each way of making frames, and saves their stacks as Python has them."""
    never = threading.Event()
    parked = threading.Semaphore(0)

    def park():
        parked.release()
        never.wait()

    def générer():
        yield park()

    def delegate():
        yield from générer()

    async def step():
        park()

    async def task():
        await asyncio.gather(step())

    class Sortable:
        def __lt__(self, other):
            return [
                park()
                for _ in "x"
                if other
            ]  # fmt: skip

    def through_c():
        ctypes.CDLL(library).with_cache_locked(ctypes.CFUNCTYPE(None)(park))

    targets = [
        lambda: sum(delegate()),
        lambda: asyncio.run(task()),
        lambda: sorted([Sortable(), Sortable()]),
        through_c,
    ]
    threads = [threading.Thread(target=target) for target in targets]
    for thread in threads:
        thread.start()
        parked.acquire()
    while len(never._cond._waiters) < len(threads):
        time.sleep(0.01)
    with never._cond:
        frames = sys._current_frames()
    stacks = {
        thread.native_id: [
            [entry.name, entry.filename, entry.lineno]
            for entry in reversed(traceback.extract_stack(frames[thread.ident]))
        ]
        for thread in threads
    }
    with open("stacks.json", "w") as file:
        json.dump(stacks, file)
    announce_reached()
    sys.stdin.readline()


if __name__ == "__main__":
    announce("ready")
    sys.stdin.readline()
    globals()[sys.argv[1].replace("-", "_")](*sys.argv[2:])
