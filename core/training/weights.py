"""Putting weights into a detector: fresh ones, a pretrained backbone's, or a trained run's."""

from collections.abc import Mapping

import mxnet as mx
import numpy as np
from mxnet import gluon
from safetensors import SafetensorError
from safetensors.numpy import load_file

from ..errors import InputError, some_of
from ..media.preprocessing import GRAPH_INPUT
from ..models.detector import Detector, as_symbol, named_parameters
from ..models.parts.layers import HE
from ..storage.hub import HUB_FILE, find_weights

_PYTORCH_NAMES = {"gamma": "weight", "beta": "bias"}
_PROBE_SHAPE = (1, 512, 512, 3)


def initialise(detector: Detector, seed: int = 0) -> None:
    """Draw, on the CPU, all weights that have no values yet. They depend on `seed` alone."""
    parameters = named_parameters(detector).values()
    fresh = [parameter for parameter in parameters if parameter._data is None]
    if any(not parameter.shape or 0 in parameter.shape for parameter in fresh):
        # Gluon would wait for the first batch to learn these shapes; the graph tells them now.
        graph = as_symbol(detector.predict(mx.sym.var(GRAPH_INPUT)))
        arguments, _, statistics = graph.infer_shape(**{GRAPH_INPUT: _PROBE_SHAPE})
        names = graph.list_arguments() + graph.list_auxiliary_states()
        shapes = dict(zip(names, arguments + statistics, strict=True))
        for parameter in fresh:
            parameter.shape = shapes.get(parameter.name, parameter.shape)
    mx.random.seed(seed)
    for parameter in fresh:
        # A SymbolBlock's norms come with no initialiser.
        plain = "ones" if parameter.name.endswith(("gamma", "var")) else "zeros"
        default = HE if len(parameter.shape) > 1 else plain
        parameter.initialize(ctx=mx.cpu(), default_init=default, force_reinit=True)


def load_pretrained(backbone: gluon.Block, source: str, setting: str = "weights") -> None:
    """Load PyTorch's weights from a safetensors file, or by a Hugging Face name."""
    advice = (
        f"Download its {HUB_FILE} elsewhere, and give it as --set model.backbone.{setting}=FILE"
    )
    set_weights(backbone, read_pretrained(backbone, source, advice), f"the weights {source}")


def read_pretrained(block: gluon.Block, source: str, advice: str) -> dict[str, np.ndarray]:
    """Return the weights that `block` has, by its names. `advice` is shown if a download fails."""
    path = find_weights(source, advice)
    try:
        tensors = load_file(path)
    except (SafetensorError, OSError, TypeError) as error:
        raise InputError(
            f"the weights {path} are not a readable safetensors file: {error}"
        ) from None
    renamed, rename = {}, getattr(block, "pretrained_name", str)
    for name in named_parameters(block):
        module, dot, kind = rename(name).rpartition(".")
        theirs = module + dot + _PYTORCH_NAMES.get(kind, kind)
        if theirs in tensors:
            renamed[name] = tensors[theirs]
    return renamed


def set_weights(block: gluon.Block, weights: Mapping[str, np.ndarray], origin: str) -> None:
    """Set every parameter of `block`, or none if any is absent from `weights` or misshapen."""
    parameters = named_parameters(block)
    if misfits := [
        n for n, p in parameters.items() if n not in weights or weights[n].shape != p.shape
    ]:
        raise InputError(f"{origin} do not fit this model: see {some_of(misfits)}")
    for name, parameter in parameters.items():
        parameter.set_data(mx.nd.array(weights[name], dtype=parameter.dtype))


def transfer(
    detector: Detector,
    classes: list[str],
    weights: Mapping[str, np.ndarray],
    trained_classes: list[str],
) -> list[str]:
    """Copy from trained `weights` all that fits, matching classes by name.

    Returns the names of the parameters that keep their fresh values.
    """
    rows, trained_rows = (
        detector.class_rows(len(classes)),
        detector.class_rows(len(trained_classes)),
    )
    fresh = []
    for name, parameter in named_parameters(detector).items():
        trained = weights.get(name)
        if trained is not None and name in rows and trained.shape[1:] == parameter.shape[1:]:
            values = parameter.data().asnumpy()
            # Rows of no class, such as the background's, are in the same order in both.
            common = np.setdiff1d(range(len(values)), rows[name])
            trained_common = np.setdiff1d(range(len(trained)), trained_rows[name])
            if len(common) != len(trained_common) or trained_rows[name].max() >= len(trained):
                fresh.append(name)
                continue
            values[common] = trained[trained_common]
            for index, label in enumerate(classes):
                if label in trained_classes:
                    source = trained_rows[name][trained_classes.index(label)]
                    values[rows[name][index]] = trained[source]
            trained = values
        if trained is None or trained.shape != parameter.shape:
            fresh.append(name)
        else:
            parameter.set_data(mx.nd.array(trained, dtype=parameter.dtype))
    return fresh
