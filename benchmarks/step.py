"""An update of each shipped recipe at 320 px, against the same network in stock PyTorch."""

import math

from common import parser_with_peers, run_peer
from stepping import step_seconds

from rexdet.config import load_config
from rexdet.core.runtime.startup import keep_freed_memory
from rexdet.core.training.gradients import split_parameters


def main() -> None:
    peers = parser_with_peers(__doc__).parse_args().peers
    keep_freed_memory()
    for name in ("rexdet_fast", "rexdet_r18"):
        config = load_config(name, ["image_size=320"])
        (size, plain), (_, last) = run_peer(peers, "twin.py", config.model_dump_json())
        shipped, _ = step_seconds(config)
        config.optimizer.name = "adamw"
        ours, module = step_seconds(config)
        trained, _ = split_parameters(module.detector)
        assert size == sum(math.prod(p.shape) for p in trained.values()), "the networks differ"
        print(
            f"{name}: {shipped:.3f} s, and with AdamW {ours:.3f} s; "
            f"PyTorch {plain:.3f} s ({plain / ours:.2f} times ours), "
            f"and with channels_last {last:.3f} s ({last / ours:.2f} times)"
        )


if __name__ == "__main__":
    main()
