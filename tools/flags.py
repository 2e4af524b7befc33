"""Makes a command's flags from its workflow's signature, for cyclopts to parse and explain."""

import inspect
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from cyclopts import Parameter, Token

from ..core.errors import YOLO_NAMES, nearest
from .workflows.calling import named_parameters


class Flag(NamedTuple):
    """What a signature cannot say about a flag."""

    metavar: str
    help: str
    name: str = ""  # if it is not the parameter's
    within: tuple[int, int] | None = None
    takes_several: bool = False  # as in `--set A=1 B=2`


# By the parameter's name, or by COMMAND.NAME where it means something else in that command.
FLAGS = {
    "address": Flag("HOST:PORT", "machine 0's address, for several machines"),
    "batch_size": Flag("N", "pictures in each update; short for --set batch_size=N"),
    "check": Flag("IMAGE", "compare with MXNet on these pictures too", takes_several=True),
    "checkpoint": Flag("RUN_OR_FILE", "a run folder, a checkpoint, an ONNX file, coco or owlvit"),
    "classes": Flag("A,B", "look only for these classes; owlvit takes any, as NAME or NAME=words"),
    "coco": Flag("FILE", "write the detections as COCO labels here"),
    "config": Flag(
        "FILE_OR_NAME", "a config file, or a shipped recipe's name; default: rexdet_dino"
    ),
    "copy": Flag("DIR", "copy the chosen pictures here"),
    "count": Flag("N", "how many pictures to choose", within=(1, 10**7)),
    "counts": Flag("FILE", "write the counts of the lines and zones here, as JSON"),
    "csv": Flag("FILE", "write counts by class here, for each picture or frame"),
    "cvat": Flag("FILE", "write labels to correct, as CVAT imports them"),
    "data": Flag("PATH", "a folder, label file or .zip; may be repeated, with corrections last"),
    "draw": Flag("DIR", "write the pictures and videos with their detections here"),
    "epochs": Flag("N", "passes over the data; short for --set epochs=N"),
    "every": Flag("N", "look at every Nth frame of a video"),
    "file": Flag(
        "FILE", "data sets, a checkpoint, or a .params, -symbol.json, .rec, .lst or .roidb"
    ),
    "folds": Flag("N", "judge learnt pictures by N detectors that are trained without them; or 0"),
    "host": Flag("ADDRESS", "where to listen; off loopback, callers need a token"),
    "image_size": Flag("N", "the longer side that the detector sees; default: as in training"),
    "images": Flag("DIR", "the pictures, if they are not beside the labels"),
    "init": Flag("RUN_OR_FILE", "start from these weights"),
    "int8": Flag("", "a smaller, faster file, calibrated and scored on the run's data or --data"),
    "join_timeout": Flag("S", "as --timeout, until training has begun"),
    "json": Flag("FILE", "write the result here, as JSON"),
    "label_studio": Flag("FILE", "write labels to correct, as Label Studio imports them"),
    "line": Flag("NAME=X1,Y1,X2,Y2", "count what crosses this line; may be repeated"),
    "machine": Flag("I", "this machine's number; 0 writes the run"),
    "machines": Flag("N", "how many machines take part"),
    "max_detections": Flag("N", "the most in one picture; default: enough for any, up to 3,000"),
    "max_megabytes": Flag("N", "the largest request that is taken"),
    "max_megapixels": Flag("N", "the largest picture that is decoded"),
    "min_score": Flag("S", "the lowest score that counts; default: the checkpoint's"),
    "minutes": Flag("M", "train for about this long; short for --set minutes=M"),
    "model": Flag("NAME", "the model's name in GluonCV's zoo"),
    "nms_iou": Flag("X", "of two boxes that overlap more, one is kept; default: as in training"),
    "no_browser": Flag("", "only print the address, and open no browser"),
    "onnx": Flag("FILE", "the file to write"),
    "overrides": Flag("KEY=VALUE", "change settings; may be repeated", "set", takes_several=True),
    "overwrite": Flag("", "let an output replace a file of yours; never an input"),
    "photos": Flag("PHOTOS", "the folder of pictures to label; they are only read"),
    "pictures": Flag("IMAGE_OR_FOLDER", "pictures, videos and folders; or a camera or a stream"),
    "plain": Flag(
        "HEIGHTxWIDTH",
        "take a batch of this size, with no resizing or NMS: for OpenCV, OpenVINO and TensorRT",
    ),
    "plot": Flag("FILE", "draw the curve here", "out"),
    "pool": Flag("POOL", "unlabelled pictures, or folders of them"),
    "port": Flag("N", "the port to listen on; 0 takes any free one"),
    "profile": Flag("", "print where the time goes"),
    "queue": Flag("N", "the most pictures that wait or are in work; more get 503"),
    "recall": Flag("R", "find the highest threshold that gives this recall"),
    "resume": Flag("", "go on from the run's last checkpoint, if it has one"),
    "runs": Flag("RUN", "one run folder, or several to compare"),
    "sheet": Flag("FILE", "draw samples with their boxes here; default: runs/check-DATA.jpg"),
    "size_clash": Flag("RULE", "for a picture of another size than stated: skip, keep or scale"),
    "split": Flag("NAME", "val, train, test or all"),
    "tight": Flag("", "the boxes touch their objects on all sides, so stretch each mask to those"),
    "tile": Flag("N", "look at windows of N pixels, or with 0 at none; default: as in training"),
    "timeout": Flag("S", "seconds of silence that end the job"),
    "to": Flag("LAYOUT", "the folder's layout: coco, voc, yolo, cvat or dota"),
    "track": Flag("", "follow objects through a video, and count each once"),
    "train": Flag("TRAIN_ARGUMENT", "the arguments of `rexdet train`, after --"),
    "unlabelled": Flag("RULE", "for pictures with no labels: auto, background or skip"),
    "updates": Flag("N", "the most updates to make", within=(20, 10**5)),
    "workers": Flag("N", "processes on each machine"),
    "yolo": Flag("DIR", "write labels to correct, as YOLO tools import them"),
    "zone": Flag("NAME=X1,Y1,X2,Y2,...", "count what enters this polygon; may be repeated"),
    "audit.config": Flag("FILE_OR_NAME", "for the folds; default: the run's, or rexdet_dino"),
    "audit.out": Flag("PAGE", "write the page of findings here"),
    "convert.classes": Flag("FILE", "the classes' names, a line each"),
    "convert.image_size": Flag("N", "the shorter side to predict at; default: GluonCV's"),
    "convert.out": Flag("PATH", "a folder, or a .json or .safetensors file"),
    "evaluate.classes": Flag("NAME=WORDS,...", "other words by which owlvit looks for a class"),
    "export.classes": Flag("A,B", "what owlvit is to find, each as NAME or NAME=words"),
    "predict.json": Flag("FILE", "write the detections here; to a .jsonl file, as they come"),
    "label.checkpoint": Flag("RUN_OR_FILE", "propose with this detector from the start"),
    "label.classes": Flag("A,B", "what to label; NAME=words gives the model other words for one"),
    "label.config": Flag("FILE_OR_NAME", "the recipe that the page trains; default: train's"),
    "label.data": Flag("PATH", "a data set of any format to correct or extend; it is only read"),
    "label.out": Flag("DIR", "keep the labels here, for --data; default: labels/NAME"),
    "label.port": Flag("N", "the port to listen on; default: the last one, or any free one"),
    "outline.data": Flag("DATA", "data sets of any format, with corrections last"),
    "outline.out": Flag("FILE", "write the data set with its masks here, as COCO's JSON"),
    "predict.min_score": Flag("S", "the lowest score, or per-class; default: the checkpoint's"),
    "report.out": Flag("FILE", "the page; default: report.html, in the run or else here"),
    "serve.min_score": Flag("S", "for requests that give none; default: the checkpoint's"),
    "suggest.checkpoint": Flag("RUN_OR_FILE", "pass over the pictures of this run's data"),
    "suggest.every": Flag("N", "look at every Nth frame of a video; default: one a second"),
    "suggest.pool": Flag("POOL", "unlabelled pictures and videos, or folders of them"),
    "train.classes": Flag("A,B", "what to find in the pool, if there is no --data"),
    "train.image_size": Flag("N", "a picture's longer side; short for --set image_size=N"),
    "train.out": Flag("RUN", "the run folder; default: runs/CONFIG-DATA"),
    "train.teacher": Flag("RUN_OR_FILE", "learn from this detector's outputs as well"),
    "train.pool": Flag("PHOTOS", "unlabelled pictures to learn from as well; may be repeated"),
}
# Settings that have a flag of their own in `train`.
SHORT_FORMS = {"epochs": int, "minutes": float, "image_size": int, "batch_size": int}
_POSITIONAL = ("file", "photos", "pictures", "pool", "runs", "train", "outline.data")
_HAS_METAVARS = "metavar" in inspect.signature(Parameter).parameters
_PYTHON_ONLY = ("return_rows",)


def command_signature(
    command: str, workflow: Callable[..., Any], defaults: dict[str, Any]
) -> inspect.Signature:
    """Return the workflow's signature as cyclopts needs it, with the command's own `defaults`."""
    parameters = named_parameters(workflow)
    settings: dict[str, Any] = {"images": os.PathLike} if "overrides" in parameters else {}
    if command == "train":
        settings |= SHORT_FORMS
    for name, kind in settings.items():
        parameters[name] = inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind
        )
    flags = [
        _as_flag(
            command,
            one.replace(default=defaults.get(name, one.default)),
            _is_positional(command, name, parameters),
        )
        for name, one in parameters.items()
        if name not in _PYTHON_ONLY
    ]
    return inspect.Signature(sorted(flags, key=lambda one: one.kind))


def pointer(word: str, parameters: Mapping[str, inspect.Parameter]) -> str:
    """Return `; did you mean --x?` for an unknown flag or a YOLO user's KEY=VALUE, or ""."""
    key = word.lstrip("-").partition("=")[0].replace("-", "_")
    positional = [name for name, one in parameters.items() if one.kind == one.POSITIONAL_ONLY]
    for name in (key, *YOLO_NAMES.get(key, ())):
        if name in positional:
            return f"; give {FLAGS[name].metavar} with no flag"
        if name in parameters:
            return f"; did you mean {_spelling(name)}?"
    for name in (key, *YOLO_NAMES.get(key, ())) if "overrides" in parameters else ():
        if name in SHORT_FORMS or (name != key and name not in FLAGS):
            return f"; did you mean --set {name}=VALUE?"
    flags = [_spelling(name)[2:] for name in parameters if name not in positional]
    if near := nearest(key, flags):
        return near.replace("'", "--", 1).replace("'", "")
    return "; a setting is changed with --set KEY=VALUE" if "overrides" in parameters else ""


def _is_positional(command: str, name: str, parameters: Collection[str]) -> bool:
    """Say so of a command's parameter. Where a command takes settings, the pool is one of them."""
    is_listed = name in _POSITIONAL or f"{command}.{name}" in _POSITIONAL
    return is_listed and not (name == "pool" and "overrides" in parameters)


def _spelling(name: str) -> str:
    renamed = FLAGS[name].name if name in FLAGS else ""
    return "--" + (renamed or name.replace("_", "-"))


def _as_flag(command: str, parameter: inspect.Parameter, is_positional: bool) -> inspect.Parameter:
    name = parameter.name
    flag = FLAGS.get(f"{command}.{name}") or FLAGS[name]
    kinds = _alternatives(parameter.annotation)
    items = [
        item for kind in kinds if _is_collection(kind) for item in _alternatives(get_args(kind)[0])
    ]
    is_path = any(os.PathLike in (kind, get_origin(kind)) for kind in kinds + items)
    is_list = bool(items) and (is_path or str not in kinds)  # `--classes A,B` is one word
    spelling = flag.metavar if is_positional else _spelling(name)
    # Python 3.10 gets cyclopts 4, whose help shows no word for a flag's value.
    metavar: dict[str, Any] = {"metavar": flag.metavar or None} if _HAS_METAVARS else {}
    options = Parameter(
        name=spelling,
        help=flag.help,
        show_default=parameter.default not in (None, False, (), parameter.empty),
        consume_multiple=1 if flag.takes_several else None,
        # A list grows, and otherwise the last one counts. Whoever repeats --data means them all.
        allow_repeating=is_list or name != "data",
        json_list=False,  # a file's name may begin with a bracket
        negative=(),
        **metavar,
    )
    annotation: Any = Annotated[bool, options]
    if bool not in kinds:

        def convert(kind: type, tokens: Sequence[Token]) -> Any:
            values = [_read(token.value, kinds, is_path, flag) for token in tokens]
            return values if is_list else values[-1]

        annotation = Annotated[
            list[Any] | None if is_list else Any, options, Parameter(converter=convert)
        ]
    place = parameter.POSITIONAL_ONLY if is_positional else parameter.KEYWORD_ONLY
    return parameter.replace(kind=place, annotation=annotation)


def _alternatives(annotation: Any) -> list[Any]:
    is_union = get_origin(annotation) in (Union, UnionType)
    return list(get_args(annotation)) if is_union else [annotation]


def _is_collection(kind: Any) -> bool:
    return get_origin(kind) in (Iterable, Sequence, tuple)


def _read(text: str, kinds: list[Any], is_path: bool, flag: Flag) -> Any:
    """Return the value of one word of the command line. A number may have a decimal comma."""
    if is_path and not text:  # as from an unset shell variable; it would be the working directory
        raise ValueError("the path is empty")
    if is_path:
        return os.path.expanduser(text)
    words = [word for kind in kinds if get_origin(kind) is Literal for word in get_args(kind)]
    number = next((kind for kind in (float, int) if kind in kinds), None)
    if not number or text in words:
        return text
    try:
        value = number(text.replace(",", "."))
    except ValueError:
        wanted = " or ".join(["a number" if number is float else "a whole number", *words])
        raise ValueError(f"{text!r} is not {wanted}") from None
    if flag.within and not flag.within[0] <= value <= flag.within[1]:
        raise ValueError(f"{text} is not from {flag.within[0]} to {flag.within[1]}")
    return value
