"""Turns settings into the objects of a run."""

import importlib
import os
import sys
from functools import reduce
from typing import Any

from ...core.data import Augmentation, Dataset, TrainLoader
from ...core.data.reading.datasets import Collection, read_collection
from ...core.data.reading.locating import ReadOptions
from ...core.errors import InputError, callable_name
from ...core.runtime.job import is_worker
from ...core.training.protocols import is_callback
from ...utils.lr_scheduler import Schedule, ScheduleConfig, get_scheduler
from .branches import check_branches
from .run import Config

_LONGEST_DEFAULT_WARMUP = 500


def reading_options(config: Config) -> ReadOptions:
    return ReadOptions(config.images, config.unlabelled, config.size_clash, verify=True)


def read_data(config: Config, options: ReadOptions | None = None) -> Collection:
    if config.data is None:
        raise InputError("this config names no data: give --data PATH")
    return read_collection(config.data, options or reading_options(config))


def read_training_data(config: Config, options: ReadOptions | None = None) -> Collection:
    collection = read_data(config, options)
    collection.problems.raise_errors()
    if not collection.has_boxes_to_train_on():
        collection.log_problems()
        raise InputError(f"{collection.name} has no boxes to train on")
    check_branches(config.model, collection.split("train"), collection.name)
    return collection


def build_loader(config: Config, dataset: Dataset) -> TrainLoader:
    if config.accumulate > config.batch_size:
        raise InputError(
            f"accumulate ({config.accumulate}) is over batch_size ({config.batch_size}), "
            "which is the number of images in a whole update"
        )
    augment = config.augment.model_dump()
    del augment["views"]
    mosaic_epochs = round(augment.pop("mosaic_until") * config.epochs)
    return TrainLoader(
        dataset,
        config.batch_size,
        config.image_size,
        augmentation=Augmentation(**augment, mosaic_epochs=mosaic_epochs),
        seed=config.seed,
        workers=config.loader_workers,
        cache_mb=config.cache_mb,
        repeat_threshold=config.repeat_threshold,
        class_balance=config.class_balance,
        canvas_size=config.canvas_size,
        fill_last_batch=config.fill_last_batch,
        tile=config.tile,
        masks=config.model.gives_masks,
        fine_masks=config.model.fine_masks,
        disk_cache_gb=config.disk_cache_gb,
        labelled_share=config.labelled_share,
        keypoints="keypoints" in config.model.branches,
    )


def total_updates(config: Config, updates_per_epoch: int) -> int:
    return config.updates or config.epochs * updates_per_epoch


def build_schedule(config: Config, updates_per_epoch: int) -> Schedule:
    given, total = config.schedule, total_updates(config, updates_per_epoch)
    for name in ("min_lr", "warmup_lr"):
        if getattr(given, name) > config.optimizer.lr:
            raise InputError(f"schedule.{name} is above optimizer.lr ({config.optimizer.lr})")
    if given.warmup_steps is not None:
        key, warmup = "warmup_steps", given.warmup_steps
    elif given.warmup_epochs is not None:
        key, warmup = "warmup_epochs", round(given.warmup_epochs * updates_per_epoch)
    else:
        key, warmup = "", min(_LONGEST_DEFAULT_WARMUP, total // 10)
    if warmup > total:
        raise InputError(
            f"schedule.{key} makes a warm-up of {warmup} updates, which is longer than the run "
            f"({total} updates, in epochs of {updates_per_epoch})"
        )
    as_given = given.model_dump(exclude={"warmup_steps", "warmup_epochs", "steps", "step_epochs"})
    steps = given.steps or [round(epoch * updates_per_epoch) for epoch in given.step_epochs]
    told = ScheduleConfig(**as_given, lr=config.optimizer.lr, warmup_steps=warmup, steps=steps)
    try:
        schedule = get_scheduler(told, total)
        float(schedule(0))
    except InputError as error:
        raise InputError(f"schedule.name: {error}") from None
    except Exception as error:
        raise InputError(f"the schedule {given.name!r} gives no rate: {error!r}") from None
    return schedule


def fit_arguments(config: Config) -> dict[str, Any]:
    """Return the arguments of `DetModule.fit` that are plain settings."""
    given = config.optimizer
    common = {"wd": given.weight_decay, "lr_mult": {"backbone.": given.backbone_lr_factor}}
    betas = {"beta1": given.momentum, "beta2": given.beta2}
    return {
        "optimizer": given.name,
        "optimizer_params": common
        | ({"momentum": given.momentum} if given.name == "sgd" else betas),
        "clip_norm": given.clip_norm,
        "num_epoch": config.epochs,
        "num_update": config.updates,
        "eval_every": config.eval_every or 1,
        "kvstore": "dist_sync" if is_worker() else "local",
        "sync_norm": config.norm == "sync",
        **config.model_dump(include={"accumulate", "ema_decay", "mixed_precision"}),
    }


def build_callbacks(config: Config) -> list[Any]:
    """Return the user's callbacks. A class is called with no arguments."""
    callbacks = []
    for given in config.callbacks:
        try:
            found = _import(given) if isinstance(given, str) else given
            callbacks.append(found() if isinstance(found, type) else found)
            if not is_callback(callbacks[-1]):
                raise TypeError("it cannot be called, and has no method such as epoch_end")
        except Exception as error:
            name = given if isinstance(given, str) else callable_name(given)
            raise InputError(f"callbacks: cannot use {name}: {error}") from None
    return callbacks


def _import(name: str) -> Any:
    module, _, attribute = name.partition(":")
    if not module or not attribute:
        raise ValueError("write it as module:Name")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    imported = importlib.import_module(module.removesuffix(".py"))
    return reduce(getattr, attribute.split("."), imported)
