"""The learning rate of each parameter group."""

from ...core.training.protocols import BatchEndParam


class LRMonitor:
    """Logs each parameter group's own rate, as `lr-SGD/group0`, at every update."""

    def __call__(self, param: BatchEndParam) -> None:
        optimizer = param.locals["self"].optimizer
        for number, group in enumerate(optimizer.groups):
            param.locals["log"](f"lr-{optimizer.name}/group{number}", param.lr * group.lr_mult)
