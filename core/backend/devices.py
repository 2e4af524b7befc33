"""The devices that training runs on."""

import logging
import re
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path

import mxnet as mx

from ..errors import InputError
from ..runtime.cards import list_cards, why_no_gpu
from ..runtime.environment import thread_count
from ..runtime.job import local_share

logger = logging.getLogger(__name__)


def has_cuda() -> bool:
    return bool(mx.runtime.Features().is_enabled("CUDA"))


@cache
def usable_gpus() -> list[mx.Context]:
    """Return the GPUs on which a sum comes out right. MXNet counts some that it cannot use."""
    cards = list_cards() if has_cuda() else []
    if cards and all(card.fault for card in cards):
        return []
    usable = []
    with suppress(mx.MXNetError):
        for context in map(mx.gpu, range(mx.context.num_gpus())):
            with suppress(mx.MXNetError):
                if (mx.nd.ones(1, ctx=context) + 1).asscalar() == 2:
                    usable.append(context)
    return usable


def no_gpu_because() -> str:
    return why_no_gpu(list_cards(), has_cuda())


def _automatic() -> list[mx.Context]:
    """Return this worker's share of the machine's GPUs, or else the CPU."""
    gpus, (index, count) = usable_gpus(), local_share()
    if not gpus:
        logger.info("Using the CPU: %s", no_gpu_because())
        return [mx.cpu()]
    each = max(1, len(gpus) // count)
    return gpus[index * each % len(gpus) :][:each]


def parse_devices(text: str) -> list[mx.Context]:
    """Return the devices of `auto`, or of a list such as `cpu:0,cpu:1` or `gpu:0`."""
    if text.lower() == "auto":
        return _automatic()
    contexts: list[mx.Context] = []
    for name in re.split(r"[\s,;]+", text.lower().strip(" ,;[]")):
        match = re.fullmatch(r"(cpu|gpu)(?::(\d{1,3}))?", name)
        if not match:
            raise InputError(f"devices: {name!r} is none of auto, cpu:N and gpu:N")
        context = mx.Context(match[1], int(match[2] or 0))
        if context.device_type == "gpu" and context not in usable_gpus():
            cause = (
                f"MXNet can use {device_names(usable_gpus())}"
                if usable_gpus()
                else no_gpu_because()
            )
            raise InputError(f"devices: there is no {name}: {cause}")
        if context in contexts or context.device_type != (contexts or [context])[0].device_type:
            raise InputError(f"devices: {text!r} must name different devices of one kind")
        contexts.append(context)
    return contexts


def device_names(contexts: list[mx.Context]) -> str:
    return ",".join(f"{context.device_type}:{context.device_id}" for context in contexts)


@cache
def instructions() -> frozenset[str]:
    """Return the CPU's sets of vector instructions, by Linux's names."""
    return frozenset(re.findall(r"\b(?:avx|amx|fma|sse)\w*", Path("/proc/cpuinfo").read_text()))


def arithmetic() -> dict[str, str]:
    """Return what decides the order of floating-point operations, and so a result's last bits."""
    flags = sorted(instructions())
    model = re.search(r"model name\s*:\s*(.*)", Path("/proc/cpuinfo").read_text())
    return {
        "cpu": f"{model[1] if model else 'unknown'} ({zlib.crc32(' '.join(flags).encode()):08x})",
        "threads": str(thread_count()),
    }
