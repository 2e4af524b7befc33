"""Finds pretrained weights on the disk, or downloads them from the Hugging Face Hub."""

import hashlib
import logging
import re
from functools import partial
from pathlib import Path

from ..errors import InputError

logger = logging.getLogger(__name__)

HUB_FILE = "model.safetensors"
_HUB_NAME = re.compile(r"[\w-]+/[\w.-]+")
# The SHA-256 of each file that rexdet names. A revision would not do: it proves nothing about the
# bytes, and a mirror may hold only the newest one.
CHECKSUMS = {
    "facebook/detr-resnet-50": "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
    "facebook/dinov2-small": "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    "facebook/sam2.1-hiera-tiny": (
        "48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7"
    ),
    "facebook/sam2.1-hiera-tiny/config.json": (
        "860aff9751b139d83a4ad7df1e5535416fded533e0ead02625edbefcb9953cce"
    ),
    "google/owlvit-base-patch32": (
        "4dbe0399f0b7d7c8dddf1535a98769cc30743bebc877aea681998c8d984ce52b"
    ),
    "google/owlvit-base-patch32/merges.txt": (
        "9fd691f7c8039210e0fced15865466c65820d09b63988b0174bfe25de299051a"
    ),
    "google/owlvit-base-patch32/vocab.json": (
        "e089ad92ba36837a0d31433e555c8f45fe601ab5c221d4f607ded32d9f7a4349"
    ),
    "timm/mobilenetv4_conv_small.e2400_r224_in1k": (
        "7a7102ec18f62bbfb555b6fe829bbb5af749516b84174926c29ffdfdfc03aec4"
    ),
    "timm/resnet18.a1_in1k": "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    "timm/resnet50.a1_in1k": "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
}


def find_weights(source: str, advice: str, file: str = HUB_FILE) -> Path:
    """Return the file that `source` means, which is a path or a name on the Hub.

    `file` is the one that is wanted of a folder or of the Hub.
    `advice` ends the message if the Hub's file cannot be had, or is not the expected one.
    """
    path = Path(source).expanduser()
    if path.exists():
        return path / file if path.is_dir() else path
    if not _HUB_NAME.fullmatch(source) or path.suffix in (".safetensors", ".pth", ".params"):
        raise InputError(f"the weights {source} do not exist")
    path = _download(source, file, advice)
    expected = CHECKSUMS.get(source.lower() + ("" if file == HUB_FILE else f"/{file}"))
    if expected and (found := file_sha256(path)) != expected:
        raise InputError(
            f"the weights {source} are not the ones that this rexdet was made for: the SHA-256 of "
            f"{path} is {found}, and should be {expected}. If that copy is damaged, delete "
            f"{path.resolve()} and try again. If the error comes back, the Hub or your mirror of "
            f"it has another file now.\n{advice}"
        )
    return path


def _download(name: str, file: str, advice: str) -> Path:
    """Return the file in the Hub's cache, and download it first if it is not there."""
    import huggingface_hub  # slow to import, and needed only here

    if isinstance(cached := huggingface_hub.try_to_load_from_cache(name, file), str):
        return Path(cached)
    try:
        # This fails at once with no network, where the download would retry for half a minute.
        huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(name, file))
        if file == HUB_FILE:
            logger.info("Downloading the weights %s, once", name)
        return Path(huggingface_hub.hf_hub_download(name, file))
    except Exception as error:  # the types differ between the client's versions
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"cannot get the weights {name} from the Hugging Face Hub: {cause}\n{advice}"
        ) from None


def file_sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for block in iter(partial(file.read, 2**20), b""):
            digest.update(block)
    return digest.hexdigest()
