"""`DetModule`: a detector and its training, under the names of MXNet's Module."""

import copy
import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import mxnet as mx
import numpy as np

from .backend.arrays import Arrays, on_host
from .data import Dataset, Record, TrainLoader
from .distributed.sync_norm import Synchroniser
from .distributed.workers import Workers, join
from .errors import InputError
from .evaluation import Evaluate, Evaluator, Scores
from .files import write_output
from .graph import Graph
from .media.preprocessing import Preprocessing
from .models.detector import Detector, named_parameters, trace
from .models.parts.norms import freeze_statistics
from .storage.checkpoint import Checkpoint, encode_checkpoint
from .storage.provenance import Provenance
from .storage.state import Snapshot, TrainState
from .training import precision
from .training.gradients import Penalty
from .training.hooks import Hooks
from .training.loop import Loop, StopRequest
from .training.optimizers import Optimizer
from .training.protocols import BatchEndParam, Callbacks, Loader, PlainLoader, TrainData
from .training.slices import SliceRunner
from .training.updater import Updater, spread
from .training.weights import initialise, set_weights

__all__ = ["BatchEndParam", "DetModule"]

logger = logging.getLogger(__name__)


class DetModule:
    """Trains a `Detector`, under the names that users of MXNet's Module know.

    `fixed_param` freezes the parameters whose structural name contains one of its strings, unless
    it contains one of `excluded_param`'s too. A BatchNorm whose scale is frozen keeps its running
    statistics as well. Parameters that have no values yet are initialised.

    With a trained `teacher`, the detector learns from its outputs too, and the cached features of
    a batch are the teacher's.
    """

    def __init__(
        self,
        detector: Detector,
        context: mx.Context | Sequence[mx.Context] | None = None,
        fixed_param: Iterable[str] | None = None,
        excluded_param: Iterable[str] | None = None,
        teacher: Detector | None = None,
    ) -> None:
        self.detector, self.teacher = detector, teacher
        if teacher:
            detector.learn_from(teacher)
        self.contexts = (
            [context] if isinstance(context, mx.Context) else list(context or [mx.cpu()])
        )
        self.state = TrainState()
        self._parameters = named_parameters(detector)
        self._updater: Updater | None = None
        self._workers = Workers()
        self._stop = StopRequest()
        # What `save_checkpoint` needs to know of the calls of `fit`:
        self._preprocessing: Preprocessing | None = None
        self._scores: Scores | None = None
        self._trained_on: list[Record] = []
        initialise(detector)
        self._freeze(_strings(fixed_param), _strings(excluded_param))
        for parameter in named_parameters(teacher).values() if teacher else ():
            parameter.grad_req = "null"
        for one in filter(None, (detector, teacher)):
            for parameter in named_parameters(one).values():
                if parameter.list_ctx() != self.contexts:
                    parameter.reset_ctx(self.contexts)
            one.hybridize()

    def fit(
        self,
        train_data: Loader | PlainLoader,
        eval_data: Evaluate | Dataset | None = None,
        *,
        batch_end_callback: Callbacks = None,
        epoch_end_callback: Callbacks = None,
        eval_end_callback: Callbacks = None,
        optimizer: str = "sgd",
        optimizer_params: Mapping[str, Any] | Iterable[tuple[str, Any]] | None = None,
        lr_scheduler: Callable[[int], float] | None = None,
        kvstore: str | None = "local",
        begin_epoch: int = 0,
        num_epoch: int,
        num_update: int | None = None,
        eval_every: int = 1,
        accumulate: int = 1,
        clip_norm: float | None = None,
        ema_decay: float = 0.0,
        penalty: Penalty | None = None,
        resume: Snapshot | None = None,
        sync_norm: bool = False,
        mixed_precision: bool = False,
    ) -> None:
        """Train until the start of epoch `num_epoch`. The manual describes each argument."""
        if min(eval_every, accumulate) < 1:
            raise InputError("eval_every and accumulate must be 1 or more")
        self._workers = workers = _workers_of(kvstore)
        data, options = TrainData(train_data), dict(optimizer_params or {})
        data.set_share(0, 1)  # all workers calibrate on the same pictures
        schedule = _take_schedule(options, lr_scheduler)
        evaluator = _as_evaluator(eval_data, data) if workers.leads else None
        self._preprocessing, self._scores = _preprocessing(data, evaluator), None
        if isinstance(train_data, TrainLoader):
            self._trained_on += train_data.dataset.records
        pooled = sync_norm and workers.size * len(self.contexts) > 1
        synchroniser = Synchroniser(self.detector, self.contexts, workers) if pooled else None

        first = begin_epoch * len(data)
        self.state = state = TrainState(iter=first, epoch=begin_epoch, first_iter=first)
        self._updater = update = Updater(
            self.detector,
            SliceRunner(self.detector, self.contexts, accumulate, synchroniser, self.teacher),
            workers,
            optimizer,
            options,
            clip_norm,
            ema_decay,
            penalty,
        )
        self._hooks = Hooks(batch_end_callback, epoch_end_callback, eval_end_callback, state)
        if resume:
            self._restore(resume, data)
        self._follow_leader()
        loop = Loop(
            module=self,
            data=data,
            update=update,
            schedule=schedule,
            hooks=self._hooks,
            workers=workers,
            state=state,
            stop=self._stop,
            num_epoch=num_epoch,
            num_update=num_update,
            eval_every=eval_every,
            evaluate=partial(self._evaluate, evaluator) if evaluator else None,
        )
        with ExitStack() as changes:
            if mixed_precision and self.contexts[0].device_type == "cpu":
                for one in filter(None, (self.detector, self.teacher)):
                    changes.enter_context(precision.mixed(one, partial(_images, data)))
            data.set_share(workers.rank, workers.size)
            try:
                loop.run()
            finally:
                self._stop.is_set = False

    def interrupt(self) -> None:
        """Make `fit` return after the current update. It is safe in a signal handler."""
        self._stop.set()

    def get_params(self) -> tuple[Arrays, Arrays]:
        """Return copies on the CPU of the weights and of the running statistics, by name."""
        copies = {name: p.list_data()[0].copyto(mx.cpu()) for name, p in self._parameters.items()}
        aux = set(self.symbol.list_auxiliary_states())
        return (
            {name: array for name, array in copies.items() if name not in aux},
            {name: array for name, array in copies.items() if name in aux},
        )

    def inference_weights(self) -> Arrays:
        """Return the weights that evaluation uses: the averaged ones, where an average is kept."""
        return {**self._weights(), **(self._updater.average if self._updater else {})}

    def snapshot(self) -> Snapshot:
        """Return all that `fit(resume=...)` needs to go on from here."""
        assert self._updater, "a snapshot can be taken once fit has begun"
        self._updater.wait()
        self._workers.compare(self._updater.weights)
        return Snapshot(
            copy.deepcopy(self.state),
            _to_host(self._weights()),
            _to_host(self._updater.optimizer.state),
            _to_host(self._updater.average),
            self._hooks.state_dict(),
        )

    def save_checkpoint(
        self, path: str | os.PathLike[str], classes: Sequence[str], image_size: int | None = None
    ) -> None:
        """Write the averaged weights, for `predict`, `evaluate`, `export` and `--init`.

        `image_size` is the longer side to predict at. By default it is that of the last `fit`.
        """
        preprocessing = self._preprocessing or Preprocessing(
            self._updater.longest_side if self._updater else 0
        )
        if image_size:
            preprocessing = preprocessing.resized(image_size)
        if not preprocessing.image_size:
            raise InputError("give image_size, as this module has not seen a batch yet")
        if len(classes) != (count := getattr(self.detector, "num_classes", len(classes))):
            raise InputError(f"the detector has {count} classes, but {len(classes)} are named")
        snapshot = Snapshot(copy.deepcopy(self.state), _to_host(self.inference_weights()))
        settings = {"model": {"detector": type(self.detector).__name__}}
        review = self._scores.review if self._scores else None
        validated = [one.record for one in review.pictures] if review else []
        checkpoint = Checkpoint(
            list(map(str, classes)),
            settings,
            preprocessing.as_json(),
            {},
            self.graph,
            snapshot,
            review.curve().best_threshold() if review else None,
            review.class_thresholds() if review else None,
            Provenance.of_records(self._trained_on, validated),
            self.detector.skeletons,
        )
        write_output(Path(path).expanduser(), encode_checkpoint(checkpoint))

    @property
    def optimizer(self) -> Optimizer:
        assert self._updater, "there is an optimiser once fit has begun"
        return self._updater.optimizer

    @cached_property
    def graph(self) -> Graph:
        """The inference graph, which is traced once."""
        return trace(self.detector)

    @property
    def symbol(self) -> mx.sym.Symbol:
        return mx.sym.load_json(self.graph.symbol)

    def _freeze(self, fixed: list[str], excluded: list[str]) -> None:
        for text in fixed:
            names = [name for name in self._parameters if text in name]
            if not names:
                logger.warning("%r is to be frozen, but is in no parameter's name", text)
            for name in names:
                if not any(exception in name for exception in excluded):
                    self._parameters[name].grad_req = "null"
        freeze_statistics(
            self.detector, lambda norm: all(p.grad_req == "null" for p in norm.affine)
        )

    def _restore(self, snapshot: Snapshot, data: TrainData) -> None:
        if 0 < snapshot.state.nbatch < len(data) and not data.can_start_mid_epoch:
            raise InputError(
                "train_data has no batches(epoch, start), so it cannot resume mid-epoch"
            )
        assert self._updater
        set_weights(self.detector, snapshot.model, "the checkpoint's weights")
        self._updater.restore(snapshot.optimizer, snapshot.average)
        vars(self.state).update(vars(copy.deepcopy(snapshot.state)))
        self._hooks.load_state_dict(snapshot.callbacks)
        if self._hooks.error:
            raise self._hooks.error

    def _follow_leader(self) -> None:
        """Copy rank 0's weights and state, so only it needs a checkpoint or a download."""
        assert self._updater
        if self._workers.size > 1:
            kept = [*self.optimizer.state.values(), *self._updater.average.values()]
            self._workers.copy_leader([*self._updater.weights(), *kept])
            spread(self._parameters.values())
            state = self.state
            for name in ("iter", "epoch", "nbatch", "first_iter"):
                setattr(state, name, int(self._workers.gather(name, [getattr(state, name)])[0, 0]))

    def _evaluate(self, evaluator: Evaluate, cancelled: Callable[[], bool]) -> Scores | None:
        scores = evaluator(self.graph, self.inference_weights(), self.contexts[0], cancelled)
        self._scores = scores or self._scores
        return scores

    def _weights(self) -> Arrays:
        return {name: parameter.list_data()[0] for name, parameter in self._parameters.items()}


def _workers_of(kvstore: str | None) -> Workers:
    if kvstore in ("dist_sync", "dist_device_sync"):
        return join()
    if kvstore not in (None, "local", "device"):
        raise InputError(f"kvstore {kvstore!r} is not supported: use 'local' or 'dist_sync'")
    return Workers()


def _take_schedule(
    options: dict[str, Any], lr_scheduler: Callable[[int], float] | None
) -> Callable[[int], float]:
    rate, inner = options.pop("learning_rate", 0.01), options.pop("lr_scheduler", None)
    if inner and lr_scheduler and inner is not lr_scheduler:
        raise InputError("lr_scheduler is given twice, also in optimizer_params")
    return lr_scheduler or inner or (lambda update: rate)


def _as_evaluator(eval_data: Evaluate | Dataset | None, data: TrainData) -> Evaluate | None:
    if not isinstance(eval_data, Dataset):
        return eval_data
    if not data.image_size:
        raise InputError("train_data has no image_size: give eval_data as Evaluator(dataset, size)")
    return Evaluator(eval_data, data.image_size, tile=data.tile)


def _preprocessing(data: TrainData, evaluator: Evaluate | None) -> Preprocessing | None:
    if isinstance(evaluator, Evaluator):
        return Preprocessing(evaluator.image_size, evaluator.max_detections, tile=evaluator.tile)
    return Preprocessing(data.image_size, tile=data.tile) if data.image_size else None


def _images(data: TrainData) -> Iterable[np.ndarray]:
    return (on_host(batch[0]) for batch in data.batches(0, 0))


def _strings(given: Iterable[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def _to_host(arrays: Arrays) -> dict[str, np.ndarray]:
    return {name: array.asnumpy() for name, array in arrays.items()}
