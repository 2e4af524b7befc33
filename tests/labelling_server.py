"""`rexdet label` for tests: in a thread or in a process, with a client for its API."""

import json
import queue
import re
import sys
import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from subprocess import PIPE, Popen
from unittest.mock import patch

import numpy as np
from PIL import Image

from helpers import ROOT, wait_until
from rexdet.core.data.shapes import draw_shapes
from rexdet.tools.workflows import label as workflow
from sites import Answer


def write_photos(folder, count, size=(96, 64)):
    """Draw pictures, and return each one's name with its objects' classes and corners."""
    folder.mkdir(parents=True, exist_ok=True)
    random, truth = np.random.default_rng(0), {}
    for number in range(count):
        pixels, objects = draw_shapes(*size, random)
        Image.fromarray(pixels).save(folder / (name := f"{number:03}.png"))
        truth[name] = [(label, [x, y, x + w, y + h]) for label, (x, y, w, h) in objects]
    return truth


def box(label, *corners, **more):
    return {"label": label, "box": corners, **more}


class Client:
    def __init__(self, url):
        self.url = url
        port, self.token = re.fullmatch(r"http://127.0.0.1:(\d+)/\?token=(.+)", url).groups()
        self.port = int(port)

    def ask(self, method, path, body=None, headers=None):
        usual = {"authorization": f"Bearer {self.token}", "content-type": "application/json"}
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            content = None if body is None else json.dumps(body)
            connection.request(method, path, content, usual | (headers or {}))
            answer = connection.getresponse()
            return Answer(answer.status, answer.headers, answer.read())

    def post(self, path, **body):
        answer = self.ask("POST", f"/api/{path}", body)
        assert answer.status == 200, answer.body
        return answer.json()

    def state(self, *wanted):
        return self.post("state", wanted=wanted)

    def until(self, condition, *wanted):
        """Return the first state that meets the condition."""
        pause, states = threading.Event(), []

        def is_met():
            pause.wait(0.1)
            states[:] = [self.state(*wanted)]
            return condition(states[0])

        wait_until(is_met, 300)
        return states[0]

    @property
    def ids(self):
        return {one["name"]: one["id"] for one in self.state()["pictures"]}

    def read(self, picture):
        return self.ask("GET", f"/api/pictures/{picture}").json()

    def save(self, picture, shapes, finished=True, revision=None):
        revision = self.read(picture)["revision"] if revision is None else revision
        body = {"annotation": {"shapes": shapes, "finished": finished}, "revision": revision}
        return self.ask("PUT", f"/api/pictures/{picture}", body)


@contextmanager
def in_thread(photos, **options):
    """Yield a client of `rexdet.label`, which runs until the block ends."""
    started, run = queue.Queue(), workflow.Site.run

    def announced(site, *arguments, **more):
        started.put(site)
        run(site, *arguments, **more)

    def serve():
        try:
            workflow.label(photos, no_browser=True, **options)
        except Exception as error:
            started.put(error)

    with patch.object(workflow.Site, "run", announced):
        (thread := threading.Thread(target=serve)).start()
        if isinstance(site := started.get(timeout=120), Exception):
            raise site
    try:
        yield Client(site.page_url)
    finally:
        site.stop()
        thread.join()
    assert started.empty(), started.get()


@contextmanager
def in_process(*arguments, before=()):
    """Yield a client of the command, with the command's `process`, which is killed in the end."""
    line = [*before, sys.executable, ROOT / "tools/label.py", *arguments, "--no-browser"]
    with Popen(list(map(str, line)), stdout=PIPE, text=True) as process:
        try:
            url = next(said[5:].strip() for said in process.stdout if said.startswith("Open "))
            client = Client(url)
            client.process = process
            yield client
        finally:
            process.kill()
