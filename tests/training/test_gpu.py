"""A GPU against the CPU, and what is said where there is none."""

import os
import shutil
import subprocess
import sys
from unittest.mock import Mock

import mxnet as mx
import numpy as np
import pytest

from helpers import ROOT, SMALL_FAMILY, finish, rows, start
from rexdet.config import load_config
from rexdet.core.backend.devices import has_cuda, no_gpu_because, usable_gpus
from rexdet.core.data import TrainLoader, load_dataset
from rexdet.core.detection_module import DetModule
from rexdet.core.media.images import read_image
from rexdet.core.models.boxes import select_detections
from rexdet.core.predictor import Predictor
from rexdet.core.spectral import fourier_spectral_penalty
from rexdet.core.storage.checkpoint import open_checkpoint
from rexdet.core.training.weights import initialise
from rexdet.tools.workflows.training.resuming import warn_if_inexact


@pytest.fixture(params=[pytest.param("gpu", marks=pytest.mark.gpu), "another cpu"])
def other(request):
    """A second CPU context keeps these tests working, and shows that results stay on it."""
    if request.param != "gpu":
        return mx.cpu(1)
    if not usable_gpus():
        pytest.skip(no_gpu_because())
    return usable_gpus()[0]


def module_on(context, name="rexdet_r18"):
    detector = load_config(name, SMALL_FAMILY[name]).model.build(3)
    initialise(detector)
    return DetModule(detector, context)


@pytest.mark.parametrize("name", SMALL_FAMILY)
def test_a_step_is_the_cpus(name, other, shapes):
    [batch, *_] = TrainLoader(load_dataset(shapes), 4, 64, workers=0).batches(0)
    modules = [module_on(context, name) for context in (mx.cpu(), other)]
    for module in modules:
        module.fit([batch], num_epoch=1, optimizer_params={"learning_rate": 0.001})
    expected, found = (module.snapshot().model for module in modules)
    for key in expected:
        # cuDNN divides a batch's variance by n - 1 where the CPU divides by n, and on the coarsest
        # level n may be as small as the number of pictures.
        unbiased = other.device_type == "gpu" and key.endswith("running_var")
        rtol = 1 / (len(batch.images) - 1) if unbiased else 1e-7
        np.testing.assert_allclose(found[key], expected[key], rtol, atol=1e-3, err_msg=key)


def test_the_penalty_is_the_cpus(other):
    expected, found = (
        fourier_spectral_penalty(module_on(c).detector, tau=1) for c in (mx.cpu(), other)
    )
    assert found.context == other
    assert found.asscalar() == pytest.approx(expected.asscalar(), rel=1e-3)


def test_predictions_are_the_cpus(other, trained, shapes):
    saved, image = open_checkpoint(trained), read_image(load_dataset(shapes).records[0].image)
    expected, found = (Predictor(saved, context).best(image) for context in (mx.cpu(), other))
    np.testing.assert_allclose(found.boxes[0], expected.boxes[0], atol=0.1)
    np.testing.assert_allclose(found.scores[:3], expected.scores[:3], atol=1e-3)


@pytest.mark.parametrize("classes", [41, 61])
def test_a_score_keeps_its_own_box_in_a_compiled_graph(classes, other):
    assert os.environ["MXNET_USE_FUSION"] == "0"  # only on a GPU would the rest show its harm
    named = select_detections(mx.sym, mx.sym.var("scores"), mx.sym.var("boxes"), classes, 0.5, 64)
    graph = named["boxes"]
    scores = np.zeros((1, 64, classes))
    scores[0, :, 0] = np.linspace(0.9, 0.1, 64)
    boxes = np.arange(64).reshape(1, 64, 1) * 10 + [0, 0, 5, 5]
    given = {"scores": scores, "boxes": boxes}
    found = mx.nd.CachedOp(graph)(*(mx.nd.array(given[n], other) for n in graph.list_inputs()))
    np.testing.assert_array_equal(found.asnumpy(), boxes)


@pytest.mark.parametrize("devices", ["cpu:0", "gpu:0"])
def test_a_resume_on_the_same_gpu_is_called_inexact(devices, caplog):
    stored = open_checkpoint(ROOT / "tests/format_2/run/last.safetensors")
    stored.settings["devices"] = devices
    config = load_config("rexdet_r18", [f"devices={devices}"])
    warn_if_inexact(stored, config, {"workers": "1", **stored.origin})
    assert ("inexact" in caplog.text) == (devices == "gpu:0")


@pytest.mark.skipif(has_cuda(), reason="it is about MXNet's CPU build")
@pytest.mark.parametrize(
    ("card", "said"),
    [(("NVIDIA H100", (9, 0)), "too new"), (("NVIDIA A10", (8, 6)), "make gpu")],
)
def test_doctor_and_training_say_why_a_card_is_not_used(card, said, rexdet, train, monkeypatch):
    answers = {
        "nvmlInit": None,
        "nvmlSystemGetDriverVersion": "535.1",
        "nvmlDeviceGetCount": 1,
        "nvmlDeviceGetHandleByIndex": object(),
        "nvmlDeviceGetName": card[0],
        "nvmlDeviceGetCudaComputeCapability": card[1],
    }
    for name, answer in answers.items():
        monkeypatch.setattr(f"pynvml.{name}", Mock(return_value=answer))
    assert said in rexdet("doctor").ok().out
    assert said in train("epochs=1").ok().out
    train("devices=gpu:0", out="other").refused("gpu:0", said)


def test_doctor_runs_where_mxnet_does_not(tmp_path):
    (tmp_path / "mxnet.py").write_text("raise OSError('libquadmath.so.0: cannot open')")
    result = finish(start("doctor", env={**os.environ, "PYTHONPATH": str(tmp_path)}))
    assert result.status == 1
    assert "apt-get install libquadmath0" in result.out


@pytest.mark.slow
def test_the_cuda_build_installs_and_trains_on_the_cpu_against_the_stub_driver(clone, tmp_path):
    if not shutil.which("micromamba"):
        pytest.skip("the stub driver is fetched from conda-forge, with micromamba")
    stub = ["micromamba", "create", "-yq", "-p", tmp_path / "cuda", "-c", "conda-forge"]
    subprocess.run([*stub, "--no-deps", "cuda-driver-dev_linux-64"], check=True)
    (tmp_path / "libcuda.so.1").symlink_to(next((tmp_path / "cuda").rglob("libcuda.so")))
    run = {"cwd": clone, "capture_output": True, "text": True}
    env = {**os.environ, "LD_LIBRARY_PATH": str(tmp_path)}
    made = subprocess.run(["make", "gpu", f"PYTHON={sys.executable}"], env=env, **run)
    assert "MXNet: CUDA build" in made.stdout[-2000:]
    command = clone / ".venv/bin/rexdet"
    said = subprocess.run(
        [command, "train", "--config", "demo", "--set", "epochs=1"], env=env, **run
    )
    assert "Using the CPU" in said.stdout, said.stderr
    assert rows(clone / "runs/demo")[-1]["AP50"] > 0
    if not shutil.which("nvidia-smi"):
        assert "NVIDIA's driver is not" in subprocess.run([command, "doctor"], **run).stdout
    shutil.rmtree(clone)  # several GB
