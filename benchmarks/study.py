"""The study server under load: throughput beside a bare Starlette route, and durability when it is killed.

Usage: python benchmarks/study.py [throughput] [durability]. All participants are simulated, on the loopback address.
"""

import asyncio
import json
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psutil
from measure import print_table
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from qoelab import study
from qoelab.study._server.client import SIMULATED_DEVICE
from qoelab.study._server.runner import create_server, format_url, open_socket

PARTICIPANT_COUNT = 500
TRIAL_COUNT = 20
REGISTRATION = {"consent_time_ms": 0, "device": SIMULATED_DEVICE.model_dump()}
PLAYBACK = {"is_complete": True, "onset_ms": 1.8e12, "elapsed_ms": 2000}


def serve_bare_route(directory):
    """Serve one route that commits one row, with the same uvicorn and SQLite settings as the study."""
    connection = sqlite3.connect(Path(directory) / "bare.db")
    connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE answers (body)")

    async def store_row(request):
        body = await request.body()
        with connection:
            connection.execute("INSERT INTO answers VALUES (?)", (body,))
        return JSONResponse({"token": ""})

    listener = open_socket("127.0.0.1", 0)
    print(format_url(listener), flush=True)
    create_server(Starlette(routes=[Route("/{path:path}", store_row, methods=["POST", "PUT"])])).run([listener])


@contextmanager
def start_process(*arguments):
    """Yield a server process and its port."""
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, urlsplit(process.stdout.readline().split()[-1]).port
        finally:
            process.kill()


def start_study(path, port=0):
    return start_process("-m", "qoelab", "study", "serve", path, "--port", port)


def create_pair_study(directory):
    path = study.create_study(Path(directory) / "study", method="pairs")
    path.write_text(
        path.read_text().replace("training_trials = 2", f"training_trials = 0\ntrials_per_subject = {TRIAL_COUNT}")
    )
    return path


class Client:
    """One participant's persistent connection. Like the browser, it repeats a request until that is acknowledged."""

    def __init__(self, port):
        self.port = port
        self.streams = None
        self.session = {"token": ""}
        self.acknowledged_responses = []

    async def send_request(self, method, path, body):
        content = json.dumps(body)
        headers = f"host: 127.0.0.1\r\nauthorization: Bearer {self.session['token']}\r\ncontent-type: application/json"
        request = f"{method} {path} HTTP/1.1\r\n{headers}\r\ncontent-length: {len(content)}\r\n\r\n{content}".encode()
        while True:
            try:
                self.streams = self.streams or await asyncio.open_connection("127.0.0.1", self.port)
                reader, writer = self.streams
                writer.write(request)
                head = (await reader.readuntil(b"\r\n\r\n")).decode()
                response = await reader.readexactly(int(head.partition("content-length: ")[2].split()[0]))
                assert head.startswith("HTTP/1.1 200"), head
                return json.loads(response)
            except OSError, asyncio.IncompleteReadError:
                self.streams = None
                await asyncio.sleep(0.5)

    async def register(self):
        self.session = await self.send_request("POST", "/api/sessions", REGISTRATION)

    async def answer_trials(self):
        for number in range(TRIAL_COUNT):
            response = 1 + hash((self.session["token"], number)) % 2
            answer = {"responses": [response], "playbacks": [PLAYBACK, PLAYBACK], "response_time_ms": 900}
            await self.send_request("PUT", f"/api/trials/{number}/answer", answer)
            self.acknowledged_responses.append(response)
        self.streams[1].close()


async def measure_throughput(process, port):
    """Return the answers for each wall second, and for each CPU second of the server."""
    clients = [Client(port) for _ in range(PARTICIPANT_COUNT)]
    await asyncio.gather(*(client.register() for client in clients))
    start_cpu_s = sum(psutil.Process(process.pid).cpu_times()[:2])
    start_s = time.perf_counter()
    await asyncio.gather(*(client.answer_trials() for client in clients))
    wall_s = time.perf_counter() - start_s
    cpu_s = sum(psutil.Process(process.pid).cpu_times()[:2]) - start_cpu_s
    return PARTICIPANT_COUNT * TRIAL_COUNT / wall_s, PARTICIPANT_COUNT * TRIAL_COUNT / cpu_s


def multiply_participants(database_path, copy_count):
    """Add copies of the first round's participants with their trials and answers."""
    connection = sqlite3.connect(database_path)
    with connection:
        for copy in range(1, copy_count + 1):
            values = {"offset": copy * PARTICIPANT_COUNT, "last": PARTICIPANT_COUNT}
            for table, key in (("participants", "id"), ("trials", "participant_id"), ("answers", "participant_id")):
                columns = [row[1] for row in connection.execute(f"PRAGMA table_info({table})")][1:]
                selection = ", ".join(f"{name} || :offset" if name == "token_hash" else name for name in columns)
                connection.execute(
                    f"INSERT INTO {table} SELECT {key} + :offset, {selection} FROM {table} WHERE {key} <= :last", values
                )
    connection.close()


def benchmark_throughput():
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        path = create_pair_study(directory)
        with start_process(__file__, "--bare", directory) as bare_server:
            for stored_answer_count in (0, 10 * PARTICIPANT_COUNT * TRIAL_COUNT):
                if stored_answer_count:
                    multiply_participants(path.with_suffix(".db"), 9)
                with start_study(path) as server:
                    wall_rate, cpu_rate = asyncio.run(measure_throughput(*server))
                bare_wall_rate, bare_cpu_rate = asyncio.run(measure_throughput(*bare_server))
                ratios = {"over bare, wall": wall_rate / bare_wall_rate, "over bare, CPU": cpu_rate / bare_cpu_rate}
                rows.append({"answers before": stored_answer_count, "answers a second": wall_rate} | ratios)
    print_table(rows)


async def run_with_kills(path, kill_count):
    port = 0
    clients = []
    for run in range(1, kill_count + 2):
        with start_study(path, port) as (_, port):
            if not clients:
                clients = [Client(port) for _ in range(PARTICIPANT_COUNT)]
                await asyncio.gather(*(client.register() for client in clients))
                sessions = asyncio.gather(*(client.answer_trials() for client in clients))
            target_count = PARTICIPANT_COUNT * TRIAL_COUNT * run // (kill_count + 1)
            while sum(len(client.acknowledged_responses) for client in clients) < target_count and not sessions.done():
                await asyncio.sleep(0.01)
    await sessions
    return clients


def benchmark_durability(kill_count=3):
    with tempfile.TemporaryDirectory() as directory:
        path = create_pair_study(directory)
        clients = asyncio.run(run_with_kills(path, kill_count))
        answers = study.export_answers(path).answers
    stored_responses = (2 - answers["a_chosen"]).groupby(answers["subject"]).agg(list)
    mismatch_count = sum(
        stored_responses[client.session["subject"]] != client.acknowledged_responses for client in clients
    )
    acknowledged_count = sum(len(client.acknowledged_responses) for client in clients)
    print_table(
        [
            {
                "kills": kill_count,
                "acknowledged": acknowledged_count,
                "stored": len(answers),
                "sessions that differ": mismatch_count,
            }
        ]
    )


BENCHMARKS = {"throughput": benchmark_throughput, "durability": benchmark_durability}

if __name__ == "__main__":
    if sys.argv[1:2] == ["--bare"]:
        serve_bare_route(sys.argv[2])
    else:
        for benchmark_name in sys.argv[1:] or BENCHMARKS:
            BENCHMARKS[benchmark_name]()
