"""The training loop."""

import copy
import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from types import MappingProxyType
from typing import Any

import mxnet as mx
import numpy as np

from .backend.arrays import Arrays, on_host
from .backend.failures import ENGINE_FAILURES, explain
from .data import Batch, Dataset, Record, TrainLoader
from .distributed.sync_norm import Synchroniser
from .distributed.workers import Workers, join
from .errors import InputError, RexdetError
from .evaluation import Evaluate, Evaluator, Scores
from .files import write_output
from .media.preprocessing import Preprocessing
from .models.detector import Detector, named_parameters, trace
from .models.parts.norms import freeze_statistics
from .runtime.memory import RetiredError, is_retired, retire_mxnet_after
from .storage.checkpoint import Checkpoint, encode_checkpoint
from .storage.provenance import Provenance
from .storage.state import Snapshot, TrainState
from .training import precision
from .training.gradients import Penalty
from .training.hooks import Figures, Hooks, RunningLosses
from .training.protocols import BatchEndParam, Callbacks
from .training.optimizers import Optimizer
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
    """

    def __init__(
        self,
        detector: Detector,
        context: mx.Context | Sequence[mx.Context] | None = None,
        fixed_param: Iterable[str] | None = None,
        excluded_param: Iterable[str] | None = None,
    ) -> None:
        self.detector = detector
        self.contexts = (
            [context] if isinstance(context, mx.Context) else list(context or [mx.cpu()])
        )
        self.state = TrainState()
        self._parameters = named_parameters(detector)
        self._updater: Updater | None = None
        self._workers = Workers()
        self._interrupted = False
        self._preprocessing: Preprocessing | None = (
            None  # this and the next are for `save_checkpoint`
        )
        self._scores: Scores | None = None
        self._longest_side = 0
        self._trained_on: list[Record] = []
        initialise(detector)
        self._freeze(_strings(fixed_param), _strings(excluded_param))
        for parameter in self._parameters.values():
            if parameter.list_ctx() != self.contexts:
                parameter.reset_ctx(self.contexts)
        detector.hybridize()

    def fit(
        self,
        train_data: Any,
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
        """Trains until the start of epoch `num_epoch`. docs/python.md has each argument."""
        if min(eval_every, accumulate) < 1:
            raise InputError("eval_every and accumulate must be 1 or more")
        self._workers = workers = _workers_of(kvstore)
        _share(train_data, 0, 1)  # all workers calibrate on the same pictures
        options = dict(optimizer_params or {})
        self._schedule = _take_schedule(options, lr_scheduler)
        self._total_iter = num_update or num_epoch * len(train_data)
        evaluator = _as_evaluator(eval_data, train_data) if workers.leads else None
        self._preprocessing, self._scores = _preprocessing(train_data, evaluator), None
        if isinstance(train_data, TrainLoader):
            self._trained_on += train_data.dataset.records
        pooled = sync_norm and workers.size * len(self.contexts) > 1
        synchroniser = Synchroniser(self.detector, self.contexts, workers) if pooled else None

        first = begin_epoch * len(train_data)
        self.state = state = TrainState(iter=first, epoch=begin_epoch, first_iter=first)
        self._updater = update = Updater(
            self.detector,
            SliceRunner(self.detector, self.contexts, accumulate, synchroniser),
            workers,
            optimizer,
            options,
            clip_norm,
            ema_decay,
            penalty,
        )
        self._hooks = hooks = Hooks(
            batch_end_callback, epoch_end_callback, eval_end_callback, state
        )
        if resume:
            self._restore(resume, train_data)
        self._follow_leader()
        changes = ExitStack()
        if mixed_precision and self.contexts[0].device_type == "cpu":
            changes.enter_context(precision.mixed(self.detector, partial(_images, train_data)))
        _share(train_data, workers.rank, workers.size)
        workers.begin()

        hooks.notify("train_begin", self._param())
        try:
            while not self._all_halt() and state.epoch < num_epoch:
                batches = _batches(train_data, state.epoch, state.nbatch)
                for batch in islice(batches, num_update and max(num_update - state.iter, 0)):
                    lr = float(self._schedule(state.iter))
                    losses = update(batch := Batch(*batch), lr, state)
                    self._longest_side = max(self._longest_side, *batch.images.shape[1:3])
                    state.count_update(losses)
                    hooks.batch_end(self._param(lr, losses=MappingProxyType(losses)))
                    if self._all_halt():
                        break
                else:
                    if num_update and state.iter >= num_update:
                        num_epoch = state.epoch + 1
                    due = (state.epoch + 1) % eval_every == 0 or state.epoch + 1 == num_epoch
                    update.wait()
                    self._end_epoch(evaluator if due else None)
        except Exception as error:
            # What has been done so far is saved, unless `snapshot` finds an update half made or
            # MXNet out of use.
            retire_mxnet_after(error)
            workers.abandon()
            hooks.train_end(self._param())
            if hooks.error and not is_retired():
                logger.error("%s", hooks.error)
            if isinstance(error, RetiredError) and hooks.error:
                raise hooks.error from None  # a callback has had the failure that led to this
            if isinstance(error, RexdetError) or not isinstance(error, ENGINE_FAILURES):
                raise
            raise explain(error) from error
        else:
            hooks.train_end(self._param())
            self._all_halt()  # the other workers wait here for the leader's last checkpoint
        finally:
            self._interrupted = False
            changes.close()
        if hooks.error:
            raise hooks.error

    def interrupt(self) -> None:
        """Makes `fit` return after the current update. Safe to call from a signal handler."""
        self._interrupted = True

    def get_params(self) -> tuple[Arrays, Arrays]:
        """Copies on the CPU, by structural name: the weights, and the running statistics."""
        copies = {name: p.list_data()[0].copyto(mx.cpu()) for name, p in self._parameters.items()}
        aux = set(self.symbol.list_auxiliary_states())
        return (
            {name: array for name, array in copies.items() if name not in aux},
            {name: array for name, array in copies.items() if name in aux},
        )

    def inference_weights(self) -> Arrays:
        """The weights that evaluation uses: the averaged ones, where an average is kept."""
        return {**self._weights(), **(self._updater.average if self._updater else {})}

    def snapshot(self) -> Snapshot:
        """All that `fit(resume=...)` needs to go on from here."""
        assert self._updater, "a snapshot can be taken once fit has begun"
        self._updater.wait()
        self._workers.compare(self._weight_list)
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
        """Writes the averaged weights, for `predict`, `evaluate`, `export` and `--init`.

        `image_size` is the longer side to predict at. By default it is that of the last `fit`.
        """
        how = self._preprocessing or Preprocessing(self._longest_side)
        how = how.resized(image_size) if image_size else how
        if not how.image_size:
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
            how.as_json(),
            {},
            self.graph,
            snapshot,
            review.curve().best_threshold() if review else None,
            review.class_thresholds() if review else None,
            Provenance.of_records(self._trained_on, validated),
        )
        write_output(Path(path).expanduser(), encode_checkpoint(checkpoint))

    @property
    def optimizer(self) -> Optimizer:
        assert self._updater, "there is an optimiser once fit has begun"
        return self._updater.optimizer

    @cached_property
    def graph(self) -> str:
        """The inference graph, as MXNet's symbol JSON."""
        return trace(self.detector)

    @property
    def symbol(self) -> mx.sym.Symbol:
        return mx.sym.load_json(self.graph)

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

    def _restore(self, snapshot: Snapshot, train_data: Any) -> None:
        if 0 < snapshot.state.nbatch < len(train_data) and not hasattr(train_data, "batches"):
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
        """Only rank 0 needs the pretrained weights or the checkpoint."""
        assert self._updater
        if self._workers.size > 1:
            kept = [*self.optimizer.state.values(), *self._updater.average.values()]
            self._workers.copy_leader([*self._weight_list(), *kept])
            spread(self._parameters.values())
            state = self.state
            for name in ("iter", "epoch", "nbatch", "first_iter"):
                setattr(state, name, int(self._workers.gather(name, [getattr(state, name)])[0, 0]))

    def _end_epoch(self, evaluator: Evaluate | None) -> None:
        scores: Scores | None = None
        if evaluator:
            scores = evaluator(
                self.graph, self.inference_weights(), self.contexts[0], self._cancelled
            )
            if scores is None:
                return  # interrupted; a resume evaluates again
            self.state.count_score(scores.headline)
            self._scores = scores
            param = self._param(scores=scores)
            self._hooks.eval_end(param._replace(eval_metric=Figures(scores.figures)))
        param = self._param(scores=scores)
        param = param._replace(eval_metric=Figures(dict(param.eval_metric.get_name_value())))
        self.state.count_epoch()
        self._hooks.epoch_end(param, lambda: (self.symbol, *self.get_params()))

    def _param(self, lr: float | None = None, **more: Any) -> BatchEndParam:
        """Describes the last update that was made."""
        state = self.state
        logged: dict[str, float] = {}
        values = {
            "self": self,
            "total_iter": self._total_iter,
            "losses": MappingProxyType({}),
            "log": partial(_log, logged),
            "logged": MappingProxyType(logged),
            "stop": self.interrupt,
            **more,
        }
        if lr is None:
            lr = float(self._schedule(max(state.iter - 1, 0)))
        metric = RunningLosses(state)
        return BatchEndParam(
            state.epoch, state.nbatch - 1, metric, lr, state.iter - 1, MappingProxyType(values)
        )

    def _halted(self) -> bool:
        return self._interrupted or self._hooks.error is not None

    def _all_halt(self) -> bool:
        """If one worker wants to stop, all do."""
        if self._workers.agree(self._halted(), self._weight_list):
            self._interrupted = True
        return self._interrupted

    def _cancelled(self) -> bool:
        self._workers.keep_waiting()
        return self._halted()

    def _weight_list(self) -> list[mx.nd.NDArray]:
        return list(self._weights().values())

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


def _as_evaluator(eval_data: Evaluate | Dataset | None, train_data: Any) -> Evaluate | None:
    if not isinstance(eval_data, Dataset):
        return eval_data
    if not hasattr(train_data, "image_size"):
        raise InputError("train_data has no image_size: give eval_data as Evaluator(dataset, size)")
    return Evaluator(eval_data, train_data.image_size, tile=getattr(train_data, "tile", None))


def _preprocessing(train_data: Any, evaluator: Evaluate | None) -> Preprocessing | None:
    tile = getattr(evaluator, "tile", getattr(train_data, "tile", None))
    if isinstance(evaluator, Evaluator):
        return Preprocessing(evaluator.image_size, evaluator.max_detections, tile=tile)
    return (
        Preprocessing(train_data.image_size, tile=tile)
        if hasattr(train_data, "image_size")
        else None
    )


def _batches(train_data: Any, epoch: int, start: int) -> Iterable[Any]:
    if hasattr(train_data, "batches"):
        return train_data.batches(epoch, start)
    return () if start else train_data  # _restore allows only 0, or the epoch's end


def _images(train_data: Any) -> Iterable[np.ndarray]:
    return (on_host(batch[0]) for batch in _batches(train_data, 0, 0))


def _share(train_data: Any, rank: int, size: int) -> None:
    if hasattr(train_data, "share"):
        train_data.share = (rank, size)


def _strings(given: Iterable[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def _log(logged: dict[str, float], name: str, value: Any) -> None:
    if name in ("iter", "epoch", "lr", "loss"):
        raise ValueError(f"{name!r} is the loop's own, so log the value under another name")
    logged[str(name)] = float(value.asscalar() if isinstance(value, mx.nd.NDArray) else value)


def _to_host(arrays: Arrays) -> dict[str, np.ndarray]:
    return {name: array.asnumpy() for name, array in arrays.items()}
