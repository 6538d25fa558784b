"""Python threads and worker processes that wait, in vain or not, beside a metrics listener, a
statistics thread and a handler for SIGTERM. It speaks as test_program.h describes."""

import asyncio
import ctypes
import http.client
import multiprocessing
import os
import queue
import signal
import socket
import socketserver
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

STEP_COUNT, STEP_SECONDS = 20, 0.03
FOR_EVER_SECONDS = 600
# It would excuse these waits by itself.
WITHOUT_STATISTICS = """writer-dies holder-runs-event-loop holder-awaits-child
    holder-awaits-input cell-awaits-processes""".split()
processes = multiprocessing.get_context("fork")


def announce_reached() -> None:
    print(f"reached {time.time()}\n", end="", flush=True)


def start_thread(target: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


def take_locks(first: threading.Lock, second: threading.Lock, both: threading.Barrier) -> None:
    with first:
        time.sleep(STEP_COUNT * STEP_SECONDS)
        both.wait()
        announce_reached()
        with second:
            pass


def deadlock_workers(lock_type: Callable[[], threading.Lock]) -> None:
    model_lock, cache_lock, both = lock_type(), lock_type(), threading.Barrier(2)
    start_thread(take_locks, model_lock, cache_lock, both)
    start_thread(take_locks, cache_lock, model_lock, both)
    socket.create_server(("127.0.0.1", 0)).accept()


def workers_deadlock() -> None:
    deadlock_workers(threading.Lock)


def workers_deadlock_on_rlocks() -> None:
    deadlock_workers(threading.RLock)


def pool_starves() -> None:
    executor = ThreadPoolExecutor(1)

    def load_scene() -> None:
        announce_reached()
        executor.submit(print).result()

    executor.submit(load_scene).result()


def consume_jobs(jobs: queue.Queue) -> None:
    while jobs.get():
        pass


def sentinel_is_lost() -> None:
    jobs = queue.Queue()
    worker = start_thread(consume_jobs, jobs)
    for _ in range(STEP_COUNT):
        time.sleep(STEP_SECONDS)
        jobs.put(True)
    announce_reached()
    worker.join()


def train_rank(barrier: threading.Barrier, leave: Callable[[], object] | None) -> None:
    for _ in range(STEP_COUNT):
        time.sleep(STEP_SECONDS if leave else 0)
        barrier.wait()
    announce_reached()
    (leave or barrier.wait)()


def train_ranks(leave: Callable[[], object]) -> None:
    barrier = threading.Barrier(2)
    start_thread(train_rank, barrier, leave)
    train_rank(barrier, None)


def rank_leaves_barrier() -> None:
    def await_metrics() -> None:
        lock = threading.Lock()
        with lock, lock:
            pass

    train_ranks(await_metrics)


def rank_saves_checkpoint() -> None:
    train_ranks(lambda: time.sleep(FOR_EVER_SECONDS))


def process_item(index: int) -> None:
    time.sleep(STEP_SECONDS)
    if index == STEP_COUNT:
        announce_reached()
        os.kill(os.getpid(), signal.SIGKILL)


def pool_worker_is_killed() -> None:
    processes.Pool(2).map(process_item, range(2 * STEP_COUNT), 1)


def only_task_is_lost() -> None:
    pool = processes.Pool(1)
    pool.apply(time.sleep, [STEP_COUNT * STEP_SECONDS])
    pool.apply(process_item, [STEP_COUNT])


def stream_tokens(request_index: int) -> None:
    tokens = queue.Queue()
    time.sleep(STEP_SECONDS)
    if request_index == STEP_COUNT - 1:
        announce_reached()
        tokens.get()


def generator_dies() -> None:
    executor = ThreadPoolExecutor(1)
    for request_index in range(STEP_COUNT):
        executor.submit(stream_tokens, request_index).result()


def produce_batches(batches: multiprocessing.Queue, stall: Callable[[], object]) -> None:
    for _ in range(STEP_COUNT):
        time.sleep(STEP_SECONDS)
        batches.put(True)
    time.sleep(STEP_SECONDS)
    announce_reached()
    stall()


def fetch_batches(stall: Callable[[], object]) -> None:
    """Retries, as PyTorch's DataLoader does."""
    batches = processes.Queue()
    processes.Process(target=produce_batches, args=(batches, stall), daemon=True).start()
    while True:
        try:
            batches.get(timeout=2)
        except queue.Empty:
            continue


def loader_is_stopped() -> None:
    fetch_batches(lambda: os.kill(os.getpid(), signal.SIGSTOP))


def loader_sleeps() -> None:
    fetch_batches(lambda: time.sleep(FOR_EVER_SECONDS))


def loader_polls_source() -> None:
    def poll_source() -> None:
        while not os.path.exists("next-shard"):
            time.sleep(0.2)

    fetch_batches(poll_source)


def writer_dies() -> None:
    events = queue.Queue()
    start_thread(consume_jobs, events)
    events.put(False)
    announce_reached()
    events.join()


def daemon_inherits_pipe() -> None:
    announce_reached()
    subprocess.check_output(["sh", "-c", f"sleep {FOR_EVER_SECONDS} &"])


def read_response(header: bytes) -> None:
    near_end, far_end = socket.socketpair()
    far_end.sendall(b"HTTP/1.1 200 OK\r\n" + header + b"\r\n\r\n1\r\nx\r\n")
    start_thread(lambda: (time.sleep(FOR_EVER_SECONDS), far_end))
    response = http.client.HTTPResponse(near_end)
    response.begin()
    announce_reached()
    response.read()


def download_stalls() -> None:
    read_response(b"Content-Length: 100")


def event_stream_pauses() -> None:
    read_response(b"Transfer-Encoding: chunked")


def server_awaits_first_request() -> None:
    """It has started a pool and logged through a queue, and neither is what it waits for."""
    records, pool = queue.Queue(), processes.Pool(2)
    start_thread(consume_jobs, records)
    for _ in range(STEP_COUNT):
        time.sleep(STEP_SECONDS)
        records.put(pool.apply(os.getpid))
    announce_reached()
    queue.Queue().get()


def server_has_loaded_shards() -> None:
    with ThreadPoolExecutor(1) as executor:
        list(executor.map(time.sleep, [STEP_SECONDS] * 2 * STEP_COUNT))
    announce_reached()
    queue.Queue().get()


def prefetcher_rests() -> None:
    batches = queue.Queue(1)
    start_thread(lambda: [batches.put(True) for _ in range(STEP_COUNT)])
    announce_reached()
    queue.Queue().get()


def holder_awaits_input() -> None:
    lock = threading.Lock()
    lock.acquire()
    start_thread(sys.stdin.readline)
    announce_reached()
    lock.acquire()


def hold_lock_during(work: Callable[[], object]) -> None:
    """The holder has started too long before the wait to be connected to it."""
    lock = threading.Lock()
    start_thread(lambda: (lock.acquire(), work()))
    time.sleep(2)
    announce_reached()
    lock.acquire()


def holder_runs_event_loop() -> None:
    hold_lock_during(lambda: asyncio.run(asyncio.sleep(FOR_EVER_SECONDS)))


def holder_awaits_child() -> None:
    hold_lock_during(lambda: subprocess.run(["sleep", str(FOR_EVER_SECONDS)], capture_output=True))


def cell_awaits_processes() -> None:
    async def run_cell() -> None:
        future = ProcessPoolExecutor(2, processes).submit(time.sleep, FOR_EVER_SECONDS)
        time.sleep(2)
        announce_reached()
        future.result()

    asyncio.run(run_cell())


def write_statistics() -> None:
    with open("statistics.log", "a") as log:
        while True:
            print(time.time(), file=log, flush=True)
            time.sleep(0.25)


ctypes.CDLL("libOpenCL.so.1").clGetPlatformIDs(1, ctypes.byref(ctypes.c_void_p()), None)
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
if sys.argv[1] not in WITHOUT_STATISTICS:
    start_thread(write_statistics)
start_thread(
    socketserver.TCPServer(("127.0.0.1", 0), socketserver.BaseRequestHandler).serve_forever
)
print("ready", flush=True)
sys.stdin.readline()
globals()[sys.argv[1].replace("-", "_")]()
