"""The server's figures for Prometheus."""

import time
from collections.abc import Callable, Collection

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Metrics:
    """One server's metrics. No label takes a value that a caller chooses."""

    def __init__(self, queue_length: Callable[[], int], held_bytes: Callable[[], int]) -> None:
        self.registry = ours = CollectorRegistry()
        ProcessCollector(registry=ours)
        self._requests = Counter(
            "rexdet_requests", "Requests that were answered.", ["path", "status"], registry=ours
        )
        self._request_seconds = Histogram(
            "rexdet_request_seconds",
            "The time from a request's headers to its detections, with its upload and its wait.",
            buckets=_SECONDS,
            registry=ours,
        )
        self.picture_seconds = Histogram(
            "rexdet_picture_seconds",
            "The time to decode a picture and find its objects.",
            buckets=_SECONDS,
            registry=ours,
        )
        self.detections = Counter(
            "rexdet_detections", "Objects that were found.", ["label"], registry=ours
        )
        queued = Gauge("rexdet_queued_pictures", "Pictures waiting or in work.", registry=ours)
        queued.set_function(queue_length)
        held = Gauge("rexdet_held_bytes", "Bytes of unanswered uploads.", registry=ours)
        held.set_function(held_bytes)

    def counting(self, app: ASGIApp, paths: Collection[str]) -> ASGIApp:
        """Return the app with each of its answers counted, under one of `paths` or as `other`."""

        async def counted(scope: Scope, receive: Receive, send: Send) -> None:
            began = time.perf_counter()

            async def count_and_send(message: Message) -> None:
                if message["type"] == "http.response.start":
                    path = scope["path"] if scope["path"] in paths else "other"
                    self._requests.labels(path, message["status"]).inc()
                    if (path, message["status"]) == ("/predict", 200):
                        self._request_seconds.observe(time.perf_counter() - began)
                await send(message)

            await app(scope, receive, count_and_send)

        return counted
