"""The devices that training runs on."""

import os
import re
import zlib
from pathlib import Path

import mxnet as mx

from .errors import InputError


def parse_devices(text: str) -> list[mx.Context]:
    """`auto`, or a list such as `cpu:0,cpu:1` or `gpu:0`."""
    gpus = mx.context.num_gpus()
    if text.lower() == "auto":
        return [mx.gpu(index) for index in range(gpus)] or [mx.cpu()]
    contexts: list[mx.Context] = []
    for name in re.split(r"[\s,;]+", text.lower().strip(" ,;[]")):
        match = re.fullmatch(r"(cpu|gpu)(?::(\d{1,3}))?", name)
        if not match:
            raise InputError(f"devices: {name!r} is none of auto, cpu:N and gpu:N")
        context = mx.Context(match[1], int(match[2] or 0))
        if context.device_type == "gpu" and context.device_id >= gpus:
            raise InputError(f"devices: there is no {name}, as this MXNet finds {gpus} GPUs")
        if context in contexts or context.device_type != (contexts or [context])[0].device_type:
            raise InputError(f"devices: {text!r} must name different devices of one kind")
        contexts.append(context)
    return contexts


def device_names(contexts: list[mx.Context]) -> str:
    return ",".join(f"{context.device_type}:{context.device_id}" for context in contexts)


def arithmetic() -> dict[str, str]:
    """What decides the order of floating-point operations, and so a result's last bits."""
    info = Path("/proc/cpuinfo").read_text()
    flags = sorted(set(re.findall(r"\b(?:avx|amx|fma|sse)\w*", info)))
    model = re.search(r"model name\s*:\s*(.*)", info)
    return {
        "cpu": f"{model[1] if model else 'unknown'} ({zlib.crc32(' '.join(flags).encode()):08x})",
        "threads": os.environ["OMP_NUM_THREADS"],
    }
