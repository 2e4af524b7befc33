"""What is installed and usable, and how to mend what is not. It runs where MXNet does not."""

import json
import platform
import subprocess
from collections.abc import Callable, Iterator
from importlib import import_module, metadata
from typing import Any, Literal, NamedTuple

from joblib import cpu_count

from ...core.runtime import bootstrap
from ...core.runtime.availability import has_mxnet, why_no_mxnet
from ...core.runtime.cards import INSTALL, list_cards, why_no_gpu
from ...core.runtime.startup import explain_import_failure

_REINSTALL = "pip install --force-reinstall --no-deps"


class Finding(NamedTuple):
    state: Literal["ok", "absent", "broken"]  # what is absent limits what rexdet can do
    subject: str
    text: str


def doctor() -> list[Finding]:
    """Return what is installed and usable, and how to mend what is not."""
    system = f"{platform.system()} on {platform.machine()}"
    python = Finding("ok", "Python", f"{platform.python_version()}, {system}, cores: {cpu_count()}")
    return [python, *_examine_using(), *_examine_training()]


def _examine_using() -> Iterator[Finding]:
    names = ("numpy", "opencv-python", "opencv-python-headless", "onnx", "onnxruntime")
    versions = ", ".join(f"{name} {version}" for name in names if (version := _version(name)))
    if failure := _probe(_import_libraries)[1]:
        yield Finding("broken", "prediction and export", failure)
    else:
        yield Finding("ok", "prediction and export", versions)


def _examine_training() -> Iterator[Finding]:
    if not has_mxnet():
        yield Finding("absent", "MXNet", f"training needs MXNet, {why_no_mxnet()}")
        return
    numpy = _version("numpy")
    if not numpy.startswith("1."):
        yield Finding("broken", "NumPy", f"MXNet cannot use {numpy}: pip install 'numpy<2'")
    build, failure = _probe(_print_build)
    if failure:
        yield Finding("broken", "MXNet", failure)
    else:
        kind = "CUDA build" if build["cuda"] else "CPU build"
        yield Finding(
            "ok", "MXNet", f"{kind}; mxnet {_version('mxnet')}, gluoncv {_version('gluoncv')}"
        )
        for feature, subject in (("MKLDNN", "oneDNN"), ("DIST_KVSTORE", "rexdet launch")):
            if build[feature]:
                yield Finding("ok", subject, "built in")
            else:
                yield Finding("absent", subject, f"not in this MXNet: {_REINSTALL} mxnet==1.9.1")
    yield from _gpus(build)


def _gpus(build: dict[str, Any]) -> Iterator[Finding]:
    cards = list_cards()
    for card in cards:
        if card.fault:
            advice = "train on the CPU or on another card, or try NVIDIA's own MXNet container"
            yield Finding("absent", "card", f"{card.fault}: {advice}")
        else:
            major, minor = card.capability
            yield Finding(
                "ok", "card", f"{card.name}, capability {major}.{minor}, driver {card.driver}"
            )
    if build.get("gpus"):
        yield Finding("ok", "GPU", f"MXNet computes on {build['gpus']}")
    elif build and not build["cuda"] and _version("mxnet-cu117"):
        mend = f"{_REINSTALL} mxnet-cu117==1.9.1"
        yield Finding("absent", "GPU", f"the CPU build has overwritten the CUDA build: {mend}")
    elif build:
        later = "" if cards or build["cuda"] else f". With a card, {INSTALL}"
        yield Finding("absent", "GPU", why_no_gpu(cards, build["cuda"]) + later)


def _probe(trial: Callable[[list[str]], None]) -> tuple[dict[str, Any], str]:
    """Return what `trial` prints, or else why it failed. It gets a process, which it may kill."""
    line = bootstrap.command(f"{__name__}:{trial.__name__}")
    done = subprocess.run(line, capture_output=True, text=True, errors="replace")
    if done.returncode:
        last = done.stderr.strip().rpartition("\n")[2]
        last = last or f"importing it ends the process with status {done.returncode}"
        return {}, explain_import_failure(OSError(last)) or last
    return json.loads(done.stdout.splitlines()[-1]), ""


def _import_libraries(arguments: list[str]) -> None:
    for name in ("cv2", "onnx", "onnxruntime"):
        import_module(name)
    print("{}")


def _print_build(arguments: list[str]) -> None:
    for name in ("cv2", "mxnet", "gluoncv"):
        import_module(name)
    import mxnet as mx

    from ...core.backend.devices import has_cuda, usable_gpus

    assert mx.nd.dot(mx.nd.ones(3), mx.nd.ones(3)).asscalar() == 3
    features = {name: mx.runtime.Features().is_enabled(name) for name in ("MKLDNN", "DIST_KVSTORE")}
    print(json.dumps({"cuda": has_cuda(), "gpus": len(usable_gpus()), **features}))


def _version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return ""
