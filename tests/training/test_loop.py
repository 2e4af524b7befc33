"""DetModule.fit, used from a script with no config file."""

import fcntl
import logging
import os
import re

import gluoncv.utils
import mxnet as mx
import numpy as np
import pytest
from mxnet import gluon, nd

import rexdet
from helpers import manual_example
from rexdet.core.data import Batch, TrainLoader, load_dataset
from rexdet.core.detection_module import BatchEndParam, DetModule
from rexdet.core.errors import RexdetError
from rexdet.core.evaluation import Scores
from rexdet.core.models import Detector
from rexdet.core.models.backbones import Tiny
from rexdet.core.models.parts.matching import draw_noise
from rexdet.core.models.parts.norms import freeze_statistics
from rexdet.core.models.rexdet import RexDet
from rexdet.core.spectral import SpectralPenalty
from rexdet.core.storage.checkpoint import open_checkpoint
from rexdet.core.training.optimizers import create_optimizer
from rexdet.utils.callback import EarlyStopping, JsonlLogger
from rexdet.utils.lr_scheduler import LRScheduler, LRSequential

SLOPE = np.array([[3.0, -4.0]], np.float32)
BLANK = Batch(np.zeros((2, 32, 32, 3), np.uint8), np.zeros((2, 1, 4)), -np.ones((2, 1)))


class Plane(Detector):
    """Its mean loss has the gradient SLOPE for each weight, and 1 for the bias."""

    def __init__(self):
        super().__init__()
        self.backbone = gluon.nn.Dense(1, in_units=2, weight_initializer="ones", use_bias=False)
        self.head = gluon.nn.Dense(1, in_units=2, weight_initializer="ones")

    def losses(self, batch):
        x = nd.array(SLOPE, batch.images.context).repeat(len(batch.images), 0)
        return {"plane": (self.backbone(x) + self.head(x)).sum()}, nd.array([len(x)])

    def predict(self, images):
        return dict.fromkeys(
            ["boxes", "labels", "scores"], self.backbone(images) + self.head(images)
        )


def weights(module):
    arguments, statistics = module.get_params()
    return {name: array.asnumpy() for name, array in {**arguments, **statistics}.items()}


def trace_plane(**arguments):
    """What the callback was told at each update, and the weights before and after each."""
    module = DetModule(Plane())
    told, seen = [], [weights(module)]
    callbacks = [told.append, lambda param: seen.append(weights(param.locals["self"]))]
    module.fit([BLANK] * 3, batch_end_callback=callbacks, **{"num_epoch": 2, **arguments})
    return told, seen


def tiny(**arguments):
    return DetModule(RexDet(Tiny(4), 3, channels=8, head_depth=1, candidates=20), **arguments)


@pytest.fixture
def loader(shapes):
    return TrainLoader(load_dataset(shapes), 4, 64, workers=0)


def test_the_rate_that_is_told_is_the_one_that_moved_the_weight_momentum_included():
    schedule = LRSequential(
        [LRScheduler("linear", 0, 0.1, niters=3), LRScheduler("cosine", 0.1, 0, niters=3, offset=3)]
    )
    told, seen = trace_plane(optimizer_params={"momentum": 0.9, "lr_scheduler": schedule})
    velocity = 0
    for param, before, after in zip(told, seen, seen[1:], strict=False):
        velocity = 0.9 * velocity + SLOPE
        rate = (before["head.weight"] - after["head.weight"]) / velocity
        np.testing.assert_allclose(rate, param.lr, atol=1e-7)
    assert [param.lr for param in told] == pytest.approx([0, 0.05, 0.1, 0.1, 0.05, 0])


def test_what_a_callback_is_told():
    told, _ = trace_plane(begin_epoch=1, num_epoch=3, optimizer_params={"learning_rate": 0})
    assert BatchEndParam._fields == ("epoch", "nbatch", "eval_metric", "lr", "iter", "locals")
    assert [(p.epoch, p.nbatch, p.iter) for p in told] == [(n // 3, n % 3, n) for n in range(3, 9)]
    assert isinstance(told[0].eval_metric, mx.metric.EvalMetric)
    assert (told[0].locals["total_iter"], told[0].locals["losses"]) == (9, {"plane": -2})
    with pytest.raises(TypeError):
        told[0].locals["total_iter"] = 1


def test_a_rate_that_is_no_number_is_never_used():
    with pytest.raises(RexdetError, match="update 0 the rate nan"):
        trace_plane(lr_scheduler=lambda update: float("nan"))


def test_gluoncvs_own_schedule_drives_it():
    schedule = gluoncv.utils.LRScheduler("linear", 0.5, 0, niters=6)
    told, _ = trace_plane(lr_scheduler=schedule)
    assert [param.lr for param in told] == pytest.approx([0.5, 0.4, 0.3, 0.2, 0.1, 0])


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_updates_equal_numpys_with_groups_decay_and_clipping(optimizer):
    own = {"momentum": 0.8} if optimizer == "sgd" else {"beta1": 0.8, "beta2": 0.9}
    options = {"wd": 0.1, "lr_mult": {"backbone.": 0.25}, **own}
    _, seen = trace_plane(
        optimizer=optimizer,
        optimizer_params=options,
        lr_scheduler=lambda n: 0.1 / (n + 1),
        clip_norm=2,
    )
    clip = 2 / np.sqrt(25 + 25 + 1)
    for name, factor, decay, gradient in [
        ("head.weight", 1, 0.1, SLOPE * clip),
        ("backbone.weight", 0.25, 0.1, SLOPE * clip),
        ("head.bias", 1, 0, clip),
    ]:
        weight, mean, variance = seen[0][name].astype(float), 0, 0
        for n in range(1, 7):
            rate = factor * 0.1 / n
            if optimizer == "sgd":
                mean = 0.8 * mean + gradient + decay * weight
                weight = weight - rate * mean
            else:
                mean, variance = 0.8 * mean + 0.2 * gradient, 0.9 * variance + 0.1 * gradient**2
                step = mean / (1 - 0.8**n) / (np.sqrt(variance / (1 - 0.9**n)) + 1e-8)
                weight = weight - rate * (step + decay * weight)
            np.testing.assert_allclose(seen[n][name], weight, atol=2e-6)


@pytest.mark.parametrize("shape", [(16, 8, 3, 3), (40, 20)])
@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
def test_muon_steps_along_the_orthogonalised_momentum_by_a_share_of_the_weight(shape, scale):
    rng = np.random.default_rng(0)
    weight = gluon.Parameter("weight", shape=shape)
    weight.initialize(mx.init.Normal(scale**0.25))
    muon, mean = create_optimizer("muon", {"w": weight}, {"wd": 0.1}), 0
    for update in range(3):
        before = weight.data().asnumpy().reshape(shape[0], -1)
        gradient = rng.standard_normal(before.shape) * scale
        muon.step({"w": nd.array(gradient.reshape(shape))}, 1.0, 0.01, update)
        mean = 0.9 * mean + gradient
        left, values, right = np.linalg.svd(0.9 * mean + gradient, full_matrices=False)
        values /= (values**4).sum() ** 0.25
        for _ in range(4):
            values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
        assert 0.6 < values.min() < values.max() < 1.25
        step = left * values @ right * np.linalg.norm(before) / np.sqrt(len(values))
        moved = weight.data().asnumpy().reshape(before.shape) - before * (1 - 0.01 * 0.1)
        np.testing.assert_allclose(moved, -0.05 * step, atol=2e-3 * abs(0.05 * step).max())


@pytest.mark.parametrize("size", [0, 1e-30, 1e-11])
def test_muon_hardly_moves_for_a_vanishing_gradient(size):
    weight = gluon.Parameter("weight", shape=(32, 32))
    weight.initialize("ones")
    create_optimizer("muon", {"w": weight}, {}).step({"w": nd.ones((32, 32)) * size}, 1.0, 1e-3, 0)
    np.testing.assert_allclose(weight.data().asnumpy(), 1, atol=1e-3)


def test_the_average_follows_its_formula():
    told, seen = trace_plane(ema_decay=0.3)
    average = seen[0]["head.weight"]
    for update, after in enumerate(seen[1:]):
        keep = min(0.3, (1 + update) / (10 + update))
        average = keep * average + (1 - keep) * after["head.weight"]
    found = told[0].locals["self"].inference_weights()["head.weight"]
    np.testing.assert_allclose(found.asnumpy(), average, atol=1e-6)


@pytest.mark.parametrize("accumulate", [1, 2])
def test_the_penalty_counts_once_and_is_a_loss_of_its_own(accumulate):
    module, told = DetModule(Plane(), [mx.cpu(0), mx.cpu(1)]), []
    four = Batch(*(np.concatenate([array] * 2) for array in BLANK[:3]))
    penalty = SpectralPenalty(module.detector, 0.5)
    module.fit(
        [four], num_epoch=1, penalty=penalty, accumulate=accumulate, batch_end_callback=told.append
    )
    assert told[0].locals["losses"] == {"plane": -2, "spectral": 2}
    np.testing.assert_allclose(weights(module)["head.weight"], 1 - 0.01 * (SLOPE + 1), atol=1e-7)


def test_slices_and_devices_do_not_change_the_result(loader):
    results = []
    for contexts, accumulate in [([mx.cpu()], 1), ([mx.cpu()], 3), ([mx.cpu(0), mx.cpu(1)], 1)]:
        module = tiny(context=contexts)
        freeze_statistics(module.detector, lambda layer: True)
        before = weights(module)
        module.fit(loader, num_epoch=1, accumulate=accumulate, optimizer_params={"momentum": 0.9})
        results.append(weights(module))
    assert abs(results[0]["head.boxes.weight"] - before["head.boxes.weight"]).max() > 1e-3
    for name, expected in results[0].items():
        for result in results[1:]:
            np.testing.assert_allclose(result[name], expected, atol=1e-5)


def test_frozen_parameters_and_their_statistics_stay(loader):
    module = tiny(fixed_param=["backbone"], excluded_param=["stages.2"])
    before = weights(module)
    module.fit(loader, num_epoch=1, optimizer_params={"wd": 0.1})
    moved = {name for name, array in weights(module).items() if (array != before[name]).any()}
    assert {name for name in moved if "backbone" in name} == {n for n in before if "stages.2" in n}


def test_epoch_and_evaluation_callbacks_get_what_mxnets_do(loader, shapes):
    ends, scores = [], []
    tiny().fit(
        loader,
        load_dataset(shapes, "val"),
        epoch_end_callback=lambda *given: ends.append(given),
        eval_end_callback=[
            lambda param: scores.append((param.epoch, param.eval_metric.get()[0][0]))
        ],
        num_epoch=3,
        eval_every=2,
    )
    assert [end[0] for end in ends] == [0, 1, 2]
    _, symbol, arguments, statistics = ends[0]
    assert set(symbol.list_arguments()) == {*arguments, "images"}
    assert set(symbol.list_auxiliary_states()) == set(statistics)
    assert scores == [(1, "AP"), (2, "AP")]


def test_mxnets_speedometer_works_and_spoils_no_other_callbacks_metric(caplog):
    means, losses = [], []

    def watch(param):
        losses.append(param.locals["losses"]["plane"])
        means.append(param.eval_metric.get()[1][0])

    with caplog.at_level(logging.INFO):
        callbacks = [mx.callback.Speedometer(2, 1), watch]
        DetModule(Plane()).fit([BLANK] * 4, num_epoch=1, batch_end_callback=callbacks)
    assert means == pytest.approx(np.cumsum(losses) / [1, 2, 3, 4])
    assert float(re.findall(r"plane=(\S+)", caplog.text)[-1]) == pytest.approx(losses[-1])


def test_a_gluon_data_loader_trains_too(loader):
    batch = next(iter(loader.batches(0)))
    data = gluon.data.DataLoader(gluon.data.ArrayDataset(*batch[:3]), batch_size=2)
    module = tiny()
    before = weights(module)["head.boxes.weight"]
    module.fit(data, num_epoch=2)
    assert module.state.iter == 4
    assert (weights(module)["head.boxes.weight"] != before).any()


@pytest.mark.parametrize("accumulate", [1, 2])
def test_a_nan_reaches_neither_weights_nor_statistics(loader, accumulate):
    good, bad = list(loader.batches(0))[:2]
    images = bad.images.astype(np.float32)
    images[-1, 5, 5, 0] = np.nan
    module, before = tiny(), []
    with pytest.raises(RexdetError, match=r"update 1 .* not finite.*class=") as caught:
        module.fit(
            [good, bad._replace(images=images)],
            num_epoch=1,
            accumulate=accumulate,
            ema_decay=0.9,
            optimizer="adamw",
            batch_end_callback=lambda param: before.append(module.snapshot()),
        )
    assert bad.files[-1][0] in str(caught.value)
    np.testing.assert_equal(vars(module.snapshot()), vars(before[0]))


def test_the_manuals_script_runs(shapes, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_data").symlink_to(shapes)
    names = {}
    exec(manual_example("python.md", "module.fit("), names)
    assert names["module"].state.best_score is not None


def test_a_module_trains_again_after_a_callback_has_raised():
    module = DetModule(Plane())
    with pytest.raises(RexdetError, match="ZeroDivisionError"):
        module.fit([BLANK] * 3, num_epoch=1, batch_end_callback=lambda param: 1 / 0)
    module.fit([BLANK] * 3, num_epoch=1)
    assert module.state.iter == 3


def test_a_fresh_adamw_takes_the_same_steps_from_any_epoch_and_over_a_resume():
    _, expected = trace_plane(optimizer="adamw")
    told, later = trace_plane(optimizer="adamw", begin_epoch=50, num_epoch=51)
    snapshot = told[0].locals["self"].snapshot()
    _, resumed = trace_plane(optimizer="adamw", resume=snapshot, num_epoch=52)
    np.testing.assert_equal([*later, *resumed[1:]], expected)


def test_plain_batches_give_a_detector_new_noise_for_each_picture_and_update():
    class Sampling(Plane):
        def losses(self, batch):
            drawn.extend(draw_noise(batch, 1, stream=0).asnumpy().ravel())
            return super().losses(batch)

    drawn = []
    for _ in range(2):
        DetModule(Sampling()).fit([BLANK[:3]] * 3, num_epoch=1)
    assert len(set(drawn[:6])) == 6
    assert drawn[6:] == drawn[:6]


@pytest.mark.parametrize("role", ["batch_end_callback", "eval_end_callback", "epoch_end_callback"])
def test_early_stopping_stops_whichever_argument_it_is_given_as(role):
    module, unchanging = DetModule(Plane()), lambda *given: Scores({"AP": 0.5}, {}, {})
    module.fit([BLANK], unchanging, num_epoch=9, **{role: EarlyStopping(2)})
    assert module.state.epoch == 3


def test_a_saved_module_predicts_evaluates_and_exports(loader, shapes, tmp_path):
    module, told = tiny(), []
    classes, path = load_dataset(shapes).classes, tmp_path / "new/mine.safetensors"
    with pytest.raises(RexdetError, match="give image_size"):
        module.save_checkpoint(path, classes)
    val = load_dataset(shapes, "val")
    module.fit(loader, val, num_epoch=2, ema_decay=0.9, eval_end_callback=told.append)
    with pytest.raises(RexdetError, match="3 classes, but 2"):
        module.save_checkpoint(path, classes[:2])
    module.save_checkpoint(path, classes)
    scores = told[-1].locals["scores"]
    assert rexdet.evaluate(path, shapes) == scores.as_json(scores.min_score or 0.3)
    assert rexdet.evaluate(path, shapes, "all")["pictures"] == 22
    with pytest.raises(RexdetError, match="trained on 18 of the 18"):
        rexdet.evaluate(path, shapes / "train")
    found = rexdet.load(path)(val.records[0].image, min_score=0)
    scored = scores.review.pictures[0].found.boxes
    np.testing.assert_array_equal(found.boxes[: len(scored)], scored)
    assert rexdet.export(path, tmp_path / "mine.onnx").exists()


def test_a_saved_module_replaces_no_link_or_pipe(tmp_path):
    module, file = tiny(), tmp_path / "a.safetensors"
    module.fit([BLANK], num_epoch=1)
    (link := tmp_path / "link").symlink_to(file)
    module.save_checkpoint(link, "abc")
    assert link.is_symlink()
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        fcntl.fcntl(reader, fcntl.F_SETPIPE_SZ, 2**20)  # so that all of it fits
        module.save_checkpoint(pipe, "abc")
        assert pipe.is_fifo()
        assert len(reader.read()) == file.stat().st_size


def test_a_logger_replaces_no_link_or_pipe(tmp_path):
    (link := tmp_path / "link").symlink_to(tmp_path / "a.jsonl")
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        for path in (link, link, pipe):
            tiny().fit([BLANK], num_epoch=1, batch_end_callback=(logger := JsonlLogger(path)))
            logger.sync()
            assert link.is_symlink()
        assert pipe.is_fifo()
        assert [text.count(b'"loss"') for text in (reader.read(), link.read_bytes())] == [1, 2]


def test_a_module_trained_on_plain_batches_is_saved_for_their_size(tmp_path):
    module = tiny()
    module.fit([BLANK[:3]], num_epoch=1)
    module.save_checkpoint(tmp_path / "a.safetensors", "abc")
    assert open_checkpoint(tmp_path / "a.safetensors").preprocessing["image_size"] == 32
