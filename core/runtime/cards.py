"""The NVIDIA cards of this machine, and whether MXNet's CUDA build can use them."""

from dataclasses import dataclass

INSTALL = "run `make gpu` in a clone, or else install rexdet once more with the extra `[gpu]`"
_OLDEST, _NEWEST = 5, 8  # mxnet-cu117 has code for sm_50 to sm_86, and no PTX for later cards


@dataclass(frozen=True)
class Card:
    name: str
    capability: tuple[int, int]  # such as (8, 6)
    driver: str

    @property
    def fault(self) -> str | None:
        """Return why the CUDA build cannot run on this card, or None if it can."""
        major, minor = self.capability
        if _OLDEST <= major <= _NEWEST:
            return None
        return (
            f"the {self.name} (compute capability {major}.{minor}) is too "
            f"{'new' if major > _NEWEST else 'old'} for MXNet's CUDA build, which runs on "
            f"{_OLDEST}.0 to {_NEWEST}.9"
        )


def list_cards() -> list[Card]:
    """Return the cards that the driver reports: none if it is missing or does not answer."""
    import pynvml as nvml  # slow to import

    try:
        nvml.nvmlInit()
        driver = nvml.nvmlSystemGetDriverVersion()
        return [
            Card(
                nvml.nvmlDeviceGetName(card), nvml.nvmlDeviceGetCudaComputeCapability(card), driver
            )
            for card in map(nvml.nvmlDeviceGetHandleByIndex, range(nvml.nvmlDeviceGetCount()))
        ]
    except nvml.NVMLError:
        return []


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
