"""An update of each shipped recipe at 320 px, against the same network in stock PyTorch."""

import math
from collections import defaultdict

from common import parser_with_peers, run_peer
from stepping import step_seconds

from rexdet.config import load_config
from rexdet.core.runtime.startup import keep_freed_memory
from rexdet.core.training.gradients import split_parameters

_ROUNDS = 2  # in turns, of which the best counts: other work on the machine only ever adds time
_FORMS = {
    "Muon": [],
    "AdamW": ["optimizer.name=adamw"],
    "AdamW in float32": ["optimizer.name=adamw", "mixed_precision=false"],
}


def main() -> None:
    peers = parser_with_peers(__doc__).parse_args().peers
    keep_freed_memory()
    for name in ("rexdet_fast", "rexdet_r18"):
        config = load_config(name, ["image_size=320"])
        times = defaultdict(list)
        for _ in range(_ROUNDS):
            (size, plain), (_, last) = run_peer(peers, "twin.py", config.model_dump_json())
            times["PyTorch"].append(plain)
            times["PyTorch, channels_last"].append(last)
            for title, settings in _FORMS.items():
                seconds, module = step_seconds(load_config(name, ["image_size=320", *settings]), 8)
                times[title].append(seconds)
        trained, _ = split_parameters(module.detector)
        assert size == sum(math.prod(p.shape) for p in trained.values()), "the networks differ"
        for title, each in times.items():
            ratio = min(times["PyTorch, channels_last"]) / min(each)
            print(f"{name}, {title}: {min(each):.3f} s, {ratio:.2f} times channels_last's speed")


if __name__ == "__main__":
    main()
