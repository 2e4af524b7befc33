"""A run's ONNX files: their AP in each runtime, and their speed in onnxruntime.

python benchmarks/exported.py RUN

RUN has 4:3 pictures at 320 px.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import ROOT, parser_with_peers, run_peer

import rexdet
from rexdet.core.data import load_dataset
from rexdet.core.evaluation import Evaluator
from rexdet.core.inference.plain import PlainNetwork
from rexdet.core.media.images import read_image
from rexdet.core.predictor import Predictor
from rexdet.core.runtime.sessions import open_session

sys.path.append(str(ROOT / "tests"))
from runtimes import in_onnxruntime, in_opencv, in_openvino, predictor_in

FORMS = {
    "usual": ({}, [in_onnxruntime, in_openvino]),
    "int8": ({"int8": True}, [in_onnxruntime]),
    "plain": ({"plain": "256x320"}, [in_onnxruntime, in_openvino, in_opencv]),
    "plain int8": ({"plain": "256x320", "int8": True}, [in_onnxruntime]),
}


def print_speeds(files: dict[str, Path], images: list[np.ndarray]) -> None:
    """Time the files in turns, picture by picture, as a machine's speed drifts."""
    sessions = {name: open_session(file.read_bytes()) for name, file in files.items()}
    network = PlainNetwork.of(sessions["plain"])
    times: dict[str, list[float]] = {name: [] for name in files}
    for image in images:
        feeds = {"image": image, "images": network.fit(image)[0]}
        for name, session in sessions.items():
            feed = {one.name: feeds[one.name] for one in session.get_inputs()}
            began = time.perf_counter()
            session.run(None, feed)
            times[name].append(time.perf_counter() - began)
    for name, each in times.items():
        ratio = statistics.median(np.divide(times["usual"], each))
        print(
            f"{name}: {1000 * statistics.median(each):.1f} ms, {ratio:.2f} times as fast as usual"
        )


def main() -> None:
    parser = parser_with_peers(__doc__)
    parser.add_argument("run")
    arguments = parser.parse_args()
    predictor = Predictor(arguments.run)
    dataset = load_dataset(predictor.settings["data"], "val")
    evaluator = Evaluator(dataset, 320)
    print(f"the checkpoint: AP {evaluator.run(predictor).headline:.4f}")
    with tempfile.TemporaryDirectory() as folder:
        files = {}
        for form, (options, runtimes) in FORMS.items():
            files[form] = rexdet.export(arguments.run, Path(folder, f"{form}.onnx"), **options)
            for runtime in runtimes:
                ap = evaluator.run(predictor_in(runtime, files[form])).headline
                print(f"{form} {runtime.__name__}: AP {ap:.4f}", flush=True)
        files["YOLO11n"] = Path(
            run_peer(arguments.peers, "yolo_speed.py", "export", folder, 256, 320)
        )
        print_speeds(files, [read_image(record.image) for record in dataset.records[:50]])


if __name__ == "__main__":
    main()
