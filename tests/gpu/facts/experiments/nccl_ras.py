"""Queries the RAS socket of a rank that the experiment started."""

import json
import socket
import time

from runner import Runner

HOST = "127.0.0.1"


def find_free_port() -> int:
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


def send_commands(port: int, *commands: str) -> list[str]:
    """Returns one reply for each command. The last reply extends to the end of the stream."""
    with socket.create_connection((HOST, port), timeout=20) as connection:
        stream = connection.makefile("r")
        replies = []
        for command in commands:
            connection.sendall(f"{command}\n".encode())
            replies.append(stream.read() if command == commands[-1] else stream.readline().strip())
        return replies


def report_status(runner: Runner, phase: str, port: int) -> None:
    start_time = time.monotonic()
    *replies, text = send_commands(port, "CLIENT PROTOCOL 2", "SET FORMAT json", "STATUS")
    runner.report(f"{phase}: RAS replied {replies} in {time.monotonic() - start_time:.3f} s")
    runner.log(f"{phase}: RAS\n{text}")
    try:
        communicators = json.loads(text)["communicators"]
    except json.JSONDecodeError as error:
        runner.report(f"{phase}: RAS JSON is invalid: {error}")
        return
    for communicator in communicators:
        counts = {
            rank["rank"]: rank["collective_counts"]["AllReduce"] for rank in communicator["ranks"]
        }
        runner.report(
            f"{phase}: RAS JSON hash {communicator['hash']}, AllReduce {counts}, "
            f"missing {communicator.get('missing_ranks')}"
        )
