"""`rexdet serve` with eight callers, against `predict` and a YOLO's server; and under overload.

The callers run on the same cores as the server, so their work counts against it.
"""

import argparse
import io
import itertools
import json
import logging
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException, HTTPResponse
from pathlib import Path
from typing import Any

from common import ROOT, as_it_comes, parser_with_peers, peer_command
from PIL import Image

import rexdet
from rexdet.core.data import load_dataset
from rexdet.core.limits import MB
from rexdet.core.runtime.startup import keep_freed_memory

CALLERS = 8
FORM = {"Content-Type": "multipart/form-data; boundary=the-edge-of-the-picture"}
NO_ANSWER = "NO ANSWER"


def as_form(content: bytes) -> bytes:
    edge = b"--the-edge-of-the-picture"
    head = b'\r\nContent-Disposition: form-data; name="file"; filename="a.jpg"\r\n\r\n'
    return edge + head + content + b"\r\n" + edge + b"--\r\n"


def connect(port: int) -> HTTPConnection:
    return HTTPConnection("127.0.0.1", port, timeout=120)


@contextmanager
def our_server(checkpoint: Path) -> Iterator[tuple[int, int]]:
    """Yield the port and the process id of a server with the default limits."""
    line = [sys.executable, ROOT / "tools/serve.py", "--checkpoint", checkpoint, "--port", "0"]
    env = as_it_comes() | {"REXDET_TOKEN": ""}
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, env=env) as server:
        try:
            yield int(re.search(r"127.0.0.1:(\d+)", server.stdout.readline())[1]), server.pid
        finally:
            server.terminate()
    if server.returncode:
        sys.exit(f"the server ended with status {server.returncode}")


@contextmanager
def yolo_server(peers: Path, image_size: int) -> Iterator[int]:
    """Yield the port of the peer, which has no network but the socket that it is handed."""
    with socket.create_server(("127.0.0.1", 0)) as listener, tempfile.TemporaryDirectory() as temp:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # as on uvicorn's own
        line, env = peer_command(peers, "yolo_server.py", temp, listener.fileno(), image_size)
        with subprocess.Popen(line, env=env, pass_fds=[listener.fileno()]) as server:
            try:
                yield listener.getsockname()[1]
            finally:
                server.terminate()


def post_all(port: int, path: str, forms: list[bytes], callers: int) -> tuple[float, list[Any]]:
    """Return the pictures a second, and the answers in order."""
    answers, places = [b""] * len(forms), iter(range(len(forms)))

    def caller(_: int) -> None:
        with closing(connect(port)) as connection:
            for place in places:
                connection.request("POST", path, forms[place], FORM)
                answer = connection.getresponse()
                answers[place] = answer.read()
                if answer.status != 200:
                    sys.exit(f"{path} answered {answer.status}: {answers[place]}")

    began = time.perf_counter()
    with ThreadPoolExecutor(callers) as threads:
        list(threads.map(caller, range(callers)))
    return len(forms) / (time.perf_counter() - began), [json.loads(one) for one in answers]


def predict_all(checkpoint: Path, pictures: list[Path]) -> tuple[float, list[dict[str, Any]]]:
    """Return the pictures a second, without the time to open the checkpoint, and the rows."""
    seconds = []
    for some in (pictures[:1], pictures):
        began = time.perf_counter()
        rows = rexdet.predict(checkpoint, some)
        seconds.append(time.perf_counter() - began)
    return (len(pictures) - 1) / (seconds[1] - seconds[0]), rows


def speed(arguments: argparse.Namespace, pictures: list[Path]) -> None:
    """Take turns in each round, so that a change in the machine's speed touches all alike."""
    keep_freed_memory()  # as the command `predict` does
    logging.getLogger("rexdet").setLevel("WARNING")
    forms, checkpoint = [as_form(path.read_bytes()) for path in pictures], arguments.checkpoint
    size = rexdet.load(checkpoint).preprocessing.image_size
    with our_server(checkpoint) as (ours, _), yolo_server(arguments.peers, size) as theirs:
        cases = {
            "rexdet serve": (ours, "/predict", CALLERS),
            "rexdet serve, one caller": (ours, "/predict", 1),
            "YOLO11n, async def": (theirs, "/async", CALLERS),
            "YOLO11n, def": (theirs, "/threads", CALLERS),
        }
        for port, path, callers in cases.values():
            post_all(port, path, forms[:CALLERS], callers)
        rates: dict[str, list[float]] = {name: [] for name in ["predict", *cases]}
        differing = 0
        for _ in range(arguments.rounds):
            rate, expected = predict_all(checkpoint, pictures)
            rates["predict"].append(rate)
            for name, (port, path, callers) in cases.items():
                rate, answers = post_all(port, path, forms, callers)
                rates[name].append(rate)
                if port == ours:
                    pairs = zip(pictures, answers, strict=True)
                    rows = [{"image": str(p), **row} for p, a in pairs for row in a["detections"]]
                    differing += sum(a != b for a, b in itertools.zip_longest(rows, expected))
    for name, each in rates.items():
        share = statistics.median(a / b for a, b in zip(each, rates["predict"], strict=True))
        rounds = ", ".join(f"{rate:.1f}" for rate in each)
        print(f"{name}: {statistics.median(each):.1f} a second ({rounds}), {share:.0%} of predict")
    print(f"{len(pictures)} pictures give {len(expected)} rows; {differing} served ones differ")


class Callers:
    """The kinds of caller in the soak. Each method makes one request, and returns its outcome."""

    def __init__(self, port: int, pictures: list[Path]) -> None:
        self._port = port
        self._pictures = itertools.cycle([path.read_bytes() for path in pictures])
        Image.new("1", (12_000, 12_000)).save(vast := io.BytesIO(), "PNG")
        self._vast, self._oversized = vast.getvalue(), bytes(40 * MB)

    def usual(self) -> object:
        return self._post(next(self._pictures))

    def no_picture(self) -> object:
        return self._post(next(self._pictures)[50:])

    def too_many_pixels(self) -> object:
        return self._post(self._vast)

    def too_many_bytes(self) -> object:
        return self._post(self._oversized)

    def too_many_bytes_in_chunks(self) -> object:
        return self._post(itertools.repeat(bytes(MB), 40))

    def slow(self) -> object:
        """Send a picture in ten parts, over three seconds."""
        content = next(self._pictures)
        step = len(content) // 10 + 1
        with self._begin(len(content)) as caller:
            for start in range(0, len(content), step):
                time.sleep(0.3)
                caller.sendall(content[start : start + step])
            return self._status(caller)

    def stalled_in_the_body(self) -> object:
        with self._begin(10 * MB) as caller:
            caller.sendall(bytes(MB))
            return self._status(caller)

    def stalled_in_the_headers(self) -> object:
        with socket.create_connection(("127.0.0.1", self._port), timeout=120) as caller:
            caller.sendall(b"POST /predict HTTP/1.1\r\nHost: local")
            return caller.recv(100) or "closed by the server"

    def cut_off(self) -> object:
        with self._begin(10 * MB) as caller:
            caller.sendall(bytes(3 * MB))
        return "left"

    def gone_before_the_answer(self) -> object:
        with self._begin(len(content := next(self._pictures))) as caller:
            caller.sendall(content)
        return "left"

    def health(self) -> object:
        with closing(connect(self._port)) as connection:
            connection.request("GET", "/health")
            return connection.getresponse().status

    def _post(self, body: Any) -> int:
        with closing(connect(self._port)) as connection:
            connection.request("POST", "/predict", body)
            (answer := connection.getresponse()).read()
            return answer.status

    def _begin(self, length: int) -> socket.socket:
        caller = socket.create_connection(("127.0.0.1", self._port), timeout=120)
        head = f"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n"
        caller.sendall(head.encode())
        return caller

    def _status(self, caller: socket.socket) -> int:
        with closing(HTTPResponse(caller)) as answer:
            answer.begin()
            return answer.status


def repeat(request: Callable[[], object], pause: float, end: float) -> list[tuple[object, float]]:
    """Return each request's outcome and seconds. It pauses after all but a picture's rows."""
    outcomes = []
    while (began := time.monotonic()) < end:
        try:
            outcome = request()
        except (OSError, HTTPException) as error:
            outcome = f"{NO_ANSWER} ({type(error).__name__})"
        outcomes.append((outcome, time.monotonic() - began))
        if (request.__name__, outcome) != ("usual", 200):
            time.sleep(pause)
    return outcomes


def soak(arguments: argparse.Namespace, pictures: list[Path]) -> None:
    """Eighty callers, who try again a quarter of a second after a refusal, and troublesome ones."""
    with our_server(arguments.checkpoint) as (port, pid):
        kinds, seconds = Callers(port, pictures), 60 * arguments.minutes
        plan = [(kinds.usual, 0.25)] * 10 * CALLERS + [(kinds.health, 0.1)]
        plan += [(kinds.slow, 0.1), (kinds.stalled_in_the_body, 1)] * 4
        plan += [(kinds.stalled_in_the_headers, 1)] * 4
        plan += [(kinds.too_many_bytes, 2), (kinds.too_many_bytes_in_chunks, 2), (kinds.cut_off, 1)]
        plan += [(kinds.too_many_pixels, 0.2), (kinds.no_picture, 0.2)]
        plan += [(kinds.gone_before_the_answer, 0.2)]
        end, memory = time.monotonic() + seconds, []
        with ThreadPoolExecutor(len(plan)) as threads:
            running = [threads.submit(repeat, request, pause, end) for request, pause in plan]
            for _ in range(10):
                time.sleep(seconds / 10)
                status = Path(f"/proc/{pid}/status").read_text()
                memory.append(int(re.search(r"VmRSS:\s*(\d+)", status)[1]) // 1024)
        with closing(connect(port)) as connection:
            connection.request("GET", "/metrics")
            metrics = connection.getresponse().read().decode()
    results: dict[str, list[tuple[object, float]]] = {}
    for (request, _), future in zip(plan, running, strict=True):
        results.setdefault(request.__name__, []).extend(future.result())
    for name, each in results.items():
        counts = Counter(outcome for outcome, _ in each)
        listed = ", ".join(f"{count} x {outcome}" for outcome, count in counts.most_common())
        print(
            f"{name.replace('_', ' ')}: {listed}; the longest took {max(s for _, s in each):.2f} s"
        )
    lost = sum(NO_ANSWER in str(outcome) for each in results.values() for outcome, _ in each)
    rate = sum(outcome == 200 for outcome, _ in results["usual"]) / seconds
    print(f"{lost} requests had no answer, and {rate:.1f} pictures a second had their rows")
    print(f"the server's memory after each tenth of the time, in MB: {memory}")
    left = re.findall(r"(?m)^(?:rexdet_queued\S*|rexdet_held\S*|process_open_fds) .*", metrics)
    print("at the end:", ", ".join(left))


def main() -> None:
    parser = parser_with_peers(__doc__)
    parser.add_argument("what", choices=["speed", "soak"])
    parser.add_argument("--checkpoint", type=Path, required=True)
    parser.add_argument("--data", type=Path, required=True, help="its training pictures are sent")
    parser.add_argument("--pictures", type=int, help="only the first so many")
    parser.add_argument("--rounds", type=int, default=5, help="of speed")
    parser.add_argument("--minutes", type=float, default=10, help="of the soak")
    arguments = parser.parse_args()
    pictures = [Path(record.image) for record in load_dataset(arguments.data).records]
    {"speed": speed, "soak": soak}[arguments.what](arguments, pictures[: arguments.pictures])


if __name__ == "__main__":
    main()
