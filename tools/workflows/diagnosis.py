"""What is installed and usable, and how to mend what is not. It runs where MXNet does not."""

import json
import platform
import subprocess
from collections.abc import Iterator
from importlib import import_module, metadata
from typing import Any, Literal, NamedTuple

from joblib import cpu_count

from ...core.runtime import bootstrap
from ...core.runtime.cards import INSTALL, list_cards, why_no_gpu
from ...core.runtime.startup import explain_import_failure

_REINSTALL = "pip install --force-reinstall --no-deps"


class Finding(NamedTuple):
    state: Literal["ok", "absent", "broken"]  # training works unless something is broken
    subject: str
    text: str


def doctor() -> list[Finding]:
    """What is installed and usable, and how to mend what is not."""
    return list(_examine())


def _examine() -> Iterator[Finding]:
    system = f"{platform.system()} on {platform.machine()}"
    yield Finding("ok", "Python", f"{platform.python_version()}, {system}, cores: {cpu_count()}")
    numpy = _version("numpy")
    if numpy.startswith("1."):
        yield Finding("ok", "NumPy", numpy)
    else:
        yield Finding("broken", "NumPy", f"MXNet cannot use {numpy}: pip install 'numpy<2'")
    build, failure = _probe()
    versions = (
        f"{name} {v}" for name in ("mxnet", "gluoncv", "opencv-python") if (v := _version(name))
    )
    if failure:
        yield Finding("broken", "MXNet", explain_import_failure(OSError(failure)) or failure)
    else:
        kind = "CUDA build" if build["cuda"] else "CPU build"
        yield Finding("ok", "MXNet", f"{kind}; {', '.join(versions)}")
        for feature, subject in (("MKLDNN", "oneDNN"), ("DIST_KVSTORE", "rexdet launch")):
            if build[feature]:
                yield Finding("ok", subject, "built in")
            else:
                yield Finding("absent", subject, f"not in this MXNet: {_REINSTALL} mxnet==1.9.1")
    yield from _gpus(build)
    if all(found := [_version(name) for name in ("onnx", "onnxruntime")]):
        yield Finding("ok", "rexdet export", "onnx {}, onnxruntime {}".format(*found))
    else:
        yield Finding(
            "absent", "rexdet export and rexdet_dino", "pip install onnx onnxruntime 'numpy<2'"
        )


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


def _probe() -> tuple[dict[str, Any], str]:
    """What MXNet says of itself, or else why it could not. A broken library may kill a process."""
    line = bootstrap.command(f"{__name__}:_print_build")
    done = subprocess.run(line, capture_output=True, text=True, errors="replace")
    if done.returncode:
        last = done.stderr.strip().rpartition("\n")[2]
        return {}, last or f"importing it ends the process with status {done.returncode}"
    return json.loads(done.stdout.splitlines()[-1]), ""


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
