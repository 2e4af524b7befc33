"""The engine for a checkpoint's graph: onnxruntime, which is the faster on a CPU, or else MXNet."""

import logging
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from ..errors import InputError, gist
from ..graph import Cut, Graph
from ..graph.translation.networks import build_network
from ..media.images import size_of
from ..media.preprocessing import GEOMETRY, GRAPH_INPUT, Preprocessing
from ..runtime.availability import has_mxnet, require_mxnet
from ..runtime.cards import list_cards
from ..runtime.sessions import SharedSession
from ..storage.checkpoint import Checkpoint
from ..structures.transform import Transform
from .features.cache import FeatureCache
from .features.encoder import Encoder
from .network import Arrays, Engine, Network, explaining_failure, moved
from .options import Options, changed_preprocessing
from .reach import Growth, Reach
from .shortfalls import check_scores, count_queries, cut_short, queries_used_up

logger = logging.getLogger(__name__)

_DEVICE = re.compile(r"(cpu|gpu)(?:[:(](\d{1,3})\)?)?")  # MXNet prints a context as gpu(0)
Context = Any  # an `mx.Context`; a name such as "cpu" or "gpu:0"; or None for the first GPU, if any
Growths = Mapping[str, Growth]  # by the kind of cut
# From a canvas (1, H, W, 3) to the graph's outputs, in any thread.
Runner = Callable[[np.ndarray, Growths], Arrays]


@dataclass(kw_only=True)
class GraphNetwork(Network):
    """A graph and its weights. It needs nothing of the code that made them."""

    graph: Graph
    weights: Mapping[str, Any]  # NumPy arrays or NDArrays
    context: Context = "cpu"
    cache: FeatureCache | None = None  # of the frozen features, where a run has one
    translate: bool = True  # if false, MXNet runs the graph even where onnxruntime could

    @classmethod
    def of(
        cls,
        checkpoint: Checkpoint,
        context: Context = None,
        cache: FeatureCache | None = None,
        translate: bool = True,
    ) -> "GraphNetwork":
        return cls(
            preprocessing=Preprocessing.from_json(checkpoint.preprocessing),
            classes=checkpoint.classes,
            min_score=checkpoint.suggested_min_score,
            class_min_scores=checkpoint.suggested_class_min_scores,
            settings=checkpoint.settings,
            provenance=checkpoint.provenance,
            skeletons=checkpoint.skeletons,
            graph=checkpoint.graph,
            weights=checkpoint.inference_weights(),
            context=context,
            cache=cache,
            translate=translate,
        )

    def open_engine(self, options: Options, least_score: float, masks: bool) -> Engine:
        graph = self.graph if masks else self.graph.without_masks()
        if options.get("nms_iou") is not None and not graph.has_class_nms:
            raise InputError("--nms-iou: this detector has no NMS")
        graph, cuts = graph.with_nms(options.get("nms_iou"), least_score).with_growing_cuts()
        return _GraphEngine(
            open_runner(graph, self.weights, self.context, self.cache, self.translate, cuts),
            changed_preprocessing(self.preprocessing, options),
            cuts,
            count_queries(self.weights),
            gives_masks=any(name.startswith("mask") for name in graph.outputs),
            geometry=[name for name in GEOMETRY if name in graph.outputs],
        )


@dataclass
class _GraphEngine(Engine):
    run: Runner
    preprocessing: Preprocessing
    cuts: Sequence[Cut]
    queries: int | None
    gives_masks: bool = False
    geometry: Sequence[str] = ()

    def __call__(self, image: np.ndarray, reach: Reach) -> Arrays:
        size, (canvas, fitted) = size_of(image), self.preprocessing(image)
        with explaining_failure(f"{size[0]} x {size[1]}, resized to {fitted[0]} x {fitted[1]}"):
            outputs = self.run(canvas, reach.growths())
        return moved(outputs, Transform.resize(fitted, size))

    def shortfall(self, outputs: Arrays, reach: Reach) -> str | None:
        for cut in self.cuts:
            scores, growth = outputs[cut.name], reach.growths()[cut.kind]
            check_scores(scores)
            if growth.needed(scores) > max(cut.size, growth.most if cut.can_grow else 0):
                return cut_short(cut.kind, growth.most if cut.can_grow else cut.size)
        return queries_used_up(outputs["scores"], reach, self.queries)


def open_runner(
    graph: Graph,
    weights: Mapping[str, Any],
    context: Context = "cpu",
    cache: FeatureCache | None = None,
    translate: bool = True,
    cuts: Sequence[Cut] = (),
) -> Runner:
    """Return a function that runs the graph, in which `cuts` are those that are marked.

    On a CPU, the graph's frozen part is run apart, or looked up in `cache`.
    """
    device = _device_name(context)
    if not device.startswith("cpu"):
        on_gpu = _mxnet("prediction on a GPU").MXNetRunner(graph, weights, device, cuts)
        return lambda canvas, growths: on_gpu({GRAPH_INPUT: canvas}, growths)
    halves, run, purpose = graph.split_features(), None, "running a graph untranslated"
    try:
        if translate:
            run = _in_onnxruntime(graph, weights, halves.names if halves else ())
    except Exception as error:  # onnxruntime's have no type in common
        is_expected = isinstance(error, InputError)
        logger.debug("MXNet runs this detector: %s", error, exc_info=not is_expected)
        purpose = f"onnxruntime cannot run this detector ({gist(error)}), so it"
    run = run or _mxnet(purpose).MXNetRunner(
        halves.trained if halves else graph, weights, device, cuts
    )
    if not halves:
        return lambda canvas, growths: run({GRAPH_INPUT: canvas}, growths)
    encode = cache.features_of if cache else Encoder(halves.frozen, weights)
    lock = threading.Lock()

    def run_halves(canvas: np.ndarray, growths: Growths) -> Arrays:
        with lock:
            features = [x[None] for x in encode(canvas[0])]
        named = dict(zip(halves.names, features, strict=True))
        return run({GRAPH_INPUT: canvas, **named}, growths)

    return run_halves


def training_device(checkpoint: Checkpoint) -> str:
    """Return the device for work that is part of a run. One that kept off the GPUs stays off."""
    devices = str(checkpoint.settings.get("devices")).split(",")
    gpus = _usable_gpus() if any(name.startswith("gpu") for name in devices) else []
    return next((gpu for gpu in gpus if gpu in devices), "cpu")


def _device_name(context: Context) -> str:
    if context is None:
        return next(iter(_usable_gpus()), "cpu")
    match = _DEVICE.fullmatch(str(context))
    if not match:
        raise InputError(f"context: {context!r} is none of 'cpu', 'gpu:N' and an MXNet Context")
    return f"{match[1]}:{int(match[2] or 0)}"


def _usable_gpus() -> list[str]:
    """List the GPUs' names. On a machine with no card, MXNet is not even imported."""
    return _mxnet("prediction on a GPU").gpu_names() if has_mxnet() and list_cards() else []


def _mxnet(purpose: str) -> ModuleType:
    """Import the MXNet engine, or say that `purpose` needs it. This is prediction's one door."""
    require_mxnet(purpose)
    from ..backend import engine

    return engine


def _in_onnxruntime(
    graph: Graph, weights: Mapping[str, Any], features: Sequence[str]
) -> Callable[[Arrays, Growths], Arrays]:
    on_host = {name: x if isinstance(x, np.ndarray) else x.asnumpy() for name, x in weights.items()}
    model = build_network(graph, on_host, features)
    session = SharedSession(model.SerializeToString())
    inputs, outputs = ([x.name for x in xs] for xs in (model.graph.input, model.graph.output))

    def run(given: Arrays, growths: Growths) -> Arrays:
        given = given | {kind: np.array(rule, np.float32) for kind, rule in growths.items()}
        batch = session.run(outputs, {name: given[name] for name in inputs})
        return {name: x[0] for name, x in zip(outputs, batch, strict=True)}

    return run
