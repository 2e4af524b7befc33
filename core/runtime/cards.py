"""The NVIDIA cards of this machine, and whether MXNet's CUDA build can use them."""

import shutil
import subprocess
from dataclasses import dataclass

INSTALL = "run `make gpu` in a clone, or else install rexdet once more with the extra `[gpu]`"
_OLDEST, _NEWEST = 5, 8  # mxnet-cu117 has code for sm_50 to sm_86, and no PTX for later cards
_QUERY = ["nvidia-smi", "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"]


@dataclass(frozen=True)
class Card:
    name: str
    capability: str  # such as 8.6
    driver: str

    @property
    def fault(self) -> str | None:
        """Why the build cannot run on it."""
        major = self.capability.partition(".")[0]
        if not major.isdecimal() or _OLDEST <= int(major) <= _NEWEST:
            return None
        return (
            f"the {self.name} (compute capability {self.capability}) is too "
            f"{'new' if int(major) > _NEWEST else 'old'} for MXNet's CUDA build, which runs on "
            f"{_OLDEST}.0 to {_NEWEST}.9"
        )


def list_cards() -> list[Card]:
    """As the driver reports them; none if there is no driver, or it does not answer."""
    if not shutil.which(_QUERY[0]):
        return []
    try:
        lines = subprocess.run(
            _QUERY, capture_output=True, text=True, timeout=20, check=True
        ).stdout
    except (subprocess.SubprocessError, OSError):
        return []
    rows = ([field.strip() for field in line.rsplit(",", 2)] for line in lines.splitlines())
    return [Card(*row) for row in rows if len(row) == 3]


def why_no_gpu(cards: list[Card], cuda_build: bool) -> str:
    if not cards:
        return "no NVIDIA card was found" + (
            "" if cuda_build else ", and this is MXNet's CPU build"
        )
    if all(card.fault for card in cards):
        return str(cards[0].fault)
    if not cuda_build:
        return f"there is an {cards[0].name}, but this is MXNet's CPU build: {INSTALL}"
    return "MXNet cannot compute on any card: check CUDA_VISIBLE_DEVICES, and see `rexdet doctor`"
