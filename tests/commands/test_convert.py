"""On files that MXNet and GluonCV themselves wrote."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import gluoncv
import mxnet as mx
import numpy as np
import pytest
from gluoncv.data.transforms import presets
from safetensors.numpy import load_file

from helpers import manual_example
from rexdet.core.data import load_dataset
from rexdet.core.data.legacy.lists import _records
from rexdet.core.data.shapes import CLASSES, draw_shapes
from rexdet.core.importing.exported import with_skipped_regions_zeroed
from rexdet.core.predictor import TrainedDetector
from rexdet.core.storage.checkpoint import open_checkpoint

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

IM2REC = Path(mx.__file__).parent / "tools/im2rec.py"
NETWORKS = [
    pytest.param("ssd_300_mobilenet0.25_voc", "ssd_r18", marks=pytest.mark.slow),
    ("yolo3_mobilenet0.25_voc", "yolov3_r18"),
    pytest.param("center_net_resnet18_v1b_voc", "centernet_r18", marks=pytest.mark.slow),
    pytest.param("ssd_300_vgg16_atrous_voc", None, marks=pytest.mark.slow),
]
PICTURE = draw_shapes(400, 340, np.random.default_rng(0))[0]


@pytest.fixture
def classes(tmp_path):
    (tmp_path / "names.txt").write_text("\n".join(CLASSES))
    return ["--classes", tmp_path / "names.txt"]


def zoo_network(name, shorter):
    """With random weights, and statistics under which its outputs differ from place to place."""
    mx.random.seed(0)
    net = gluoncv.model_zoo.get_model(name, pretrained_base=False)
    net.initialize()
    net.reset_class(list(CLASSES))
    x, _ = presets.ssd.transform_test(mx.nd.array(PICTURE, dtype="uint8"), shorter)
    net(x)
    for key, parameter in net.collect_params().items():
        if key.endswith("weight") and len(parameter.shape) == 4 and "rcnn" not in name:
            parameter.set_data(
                mx.nd.random.normal(0, (1.7 / np.prod(parameter.shape[1:])) ** 0.5, parameter.shape)
            )
        elif key.endswith(("gamma", "_var")):
            parameter.set_data(mx.nd.ones(parameter.shape))
    if name.startswith("center_net"):  # or its boxes are empty
        net.heads[1][2].bias.set_data(mx.nd.ones(2) * 30)
    return net, x


def assert_same_boxes(checkpoint, net, x):
    labels, scores, boxes = (part.asnumpy()[0] for part in net(x))
    scale = np.array([400 / x.shape[3], 340 / x.shape[2]] * 2)
    boxes = (boxes * scale).clip(0, [400, 340] * 2)
    order = [
        n for n in np.argsort(-scores.ravel(), kind="stable") if (boxes[n, 2:] > boxes[n, :2]).all()
    ][:10]
    found = TrainedDetector(checkpoint)(PICTURE, min_score=0)
    assert len(order) == 10
    np.testing.assert_allclose(
        found.scores[:10], scores.ravel()[order], atol=1e-3
    )  # resizing rounds differently
    for row in order:
        same = found.boxes[found.labels == labels.ravel()[row]]
        assert abs(same - boxes[row]).max(1).min() < 0.5


@pytest.mark.parametrize(("name", "config"), NETWORKS)
def test_weights_give_gluoncvs_boxes_and_are_trained_on(
    name, config, rexdet, train, classes, tmp_path
):
    size = 300 if "vgg" in name else 128
    net, x = zoo_network(name, size)
    net.save_parameters("mine.params")
    gluoncv.utils.export_block("pair", net, data_shape=(size, size, 3))
    given = [*classes, "--model", name, "--image-size", size]
    for file, out in (("mine.params", "a.safetensors"), ("pair-symbol.json", "b")):
        rexdet("convert", file, "--out", out, *given).ok()
        assert_same_boxes(out, net, x)
    rexdet("export", "--checkpoint", "b", "--onnx", "b.onnx").ok()
    first, second = (open_checkpoint(out).inference_weights() for out in ("a.safetensors", "b"))
    second = {key: values for key, values in second.items() if "preprocess" not in key}
    assert second.keys() == first.keys()
    assert all((first[key] == second[key]).all() for key in second)
    if not config:
        return

    slowly = ["epochs=1", "image_size=64", "loader_workers=0", "optimizer.lr=1e-6", "norm=frozen"]
    assert "Made anew" not in train(*slowly, "--init", "b", config=config).ok().out
    trained = load_file(tmp_path / "run/last.safetensors")
    moved = {key: abs(trained[f"model.{key}"] - values).max() for key, values in second.items()}
    assert 0 < max(moved.values()) < 1e-3
    assert not any(change for key, change in moved.items() if key.endswith(("_mean", "_var")))
    assert "already finished" in train(*slowly, "--resume", config=config).ok().out
    train("--init", "b", out="other").refused("another detector", name)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["faster_rcnn_resnet50_v1b_voc", "faster_rcnn_fpn_resnet50_v1b_coco"]
)
def test_faster_rcnn_gives_gluoncvs_boxes(name, rexdet, classes, monkeypatch):
    monkeypatch.delitem(vars(mx.nd.contrib), "box_encode")  # see with_skipped_regions_zeroed
    net, x = zoo_network(name, 128)
    net.save_parameters(f"{name}_best.params")
    gluoncv.utils.export_block("pair", net, data_shape=(128, 128, 3))
    for file, out in ((f"{name}_best.params", "a"), ("pair-symbol.json", "b")):
        rexdet("convert", file, "--out", out, "--image-size", 128, *classes).ok()
        assert_same_boxes(out, net, x)
    rexdet("export", "--checkpoint", "a", "--onnx", "a.onnx").refused(name, "cannot be exported")


def test_a_region_that_is_skipped_pools_to_zeros():
    pooled = mx.sym.contrib.ROIAlign(mx.sym.var("x"), mx.sym.var("rois"), (2, 2), 1)
    graph = mx.sym.load_json(with_skipped_regions_zeroed(pooled.tojson()))
    run = mx.nd.CachedOp(graph)
    for second in (0, -1):  # the first leaves ones in memory
        given = {
            "x": mx.nd.ones((1, 3, 4, 4)),
            "rois": mx.nd.array([[0, 0, 0, 2, 2], [second, 0, 0, 2, 2]]),
        }
        found = run(*map(given.get, graph.list_inputs())).asnumpy()
    assert (found[0] == 1).all()
    assert not found[1].any()


def test_a_pair_needs_no_name_and_mistakes_are_named(rexdet, tmp_path):
    name = "yolo3_mobilenet0.25_voc"
    net, x = zoo_network(name, 128)
    net.save_parameters("mine.params")
    gluoncv.utils.export_block("pair", net, data_shape=(3, 128, 128), preprocess=None, layout="CHW")
    rexdet("convert", "pair-0000.params", "--out", "a", "--image-size", 128).ok()
    assert TrainedDetector("a").classes == ["0", "1", "2"]
    assert_same_boxes("a", net, x)
    rexdet("evaluate", "--checkpoint", "a").refused("--data")
    rexdet("convert", "pair-0000.params", "--out", "a").refused("exists")

    def convert(*words):
        return rexdet("convert", *words, "--out", "b")

    (tmp_path / "two.txt").write_text("a\nb")
    (tmp_path / "cut.params").write_bytes((tmp_path / "mine.params").read_bytes()[:9000])
    convert("pair-symbol.json", "--classes", "two.txt").refused("3 classes")
    convert("mine.params").refused("--model")
    convert("mine.params", "--model", name).refused("20 classes", "--classes")
    convert("mine.params", "--model", "yolo3_mobilnet0.25_voc").refused(f"did you mean {name!r}")
    convert("cut.params", "--model", name).refused("cut short")
    assert not (tmp_path / "b").exists()


def test_a_graph_with_operators_that_mxnet_lacks_is_refused_with_their_names(rexdet, tmp_path):
    graph = json.loads(mx.sym.var("data").relu().exp().sin().tojson())
    graph["nodes"][1]["op"] = "_contrib_Proposal_v3"
    graph["nodes"][2] |= {"op": "Custom", "attrs": {"op_type": "get_top_proposal"}}
    (tmp_path / "old-symbol.json").write_text(json.dumps(graph))
    result = rexdet("convert", "old-symbol.json", "--out", "a")
    result.refused("_contrib_Proposal_v3", "get_top_proposal")
    assert "sin" not in result.err


def assert_same_data(folder, records, split="train"):
    converted = load_dataset(folder, split, verify=True)
    assert len(converted) == len(records)
    for found, record in zip(converted.records, records, strict=True):
        np.testing.assert_allclose(found.boxes, record.boxes, atol=0.01)
        assert [converted.classes[n] for n in found.labels] == [CLASSES[n] for n in record.labels]


@pytest.mark.parametrize("in_pixels", [False, True])
def test_lists_and_records_become_coco(in_pixels, rexdet, train, shapes, classes, tmp_path):
    splits = {split: load_dataset(shapes, split).records for split in ("train", "val")}
    for split, records in splits.items():
        with open(f"{split}.lst", "w") as file:
            for number, r in enumerate(records):
                boxes = r.boxes / (1 if in_pixels else [r.width, r.height] * 2)
                label = [4, 5, r.width, r.height, *np.column_stack([r.labels, boxes]).ravel()]
                print(number, *label, f"{split}/{r.image.name}", sep="\t", file=file)
    run = f"import rexdet, runpy; runpy.run_path({str(IM2REC)!r}, run_name='__main__')"
    packing = ["val.lst", shapes, "--pack-label", "--pass-through"]
    subprocess.run([sys.executable, "-c", run, *packing], check=True, capture_output=True)
    rexdet("convert", "train.lst", "--out", "coco", *classes).refused("--images")
    rexdet("convert", "train.lst", "--out", "coco", "--images", shapes, *classes).ok()
    rexdet("convert", "val.rec", "--out", "coco", *classes).ok()
    for split, records in splits.items():
        assert_same_data("coco", records, split)
    rexdet("convert", "val.rec", "--out", "coco").refused("exists")
    train(data="val.rec").refused("rexdet convert", "val.rec")
    (tmp_path / "cut.rec").write_bytes((tmp_path / "val.rec").read_bytes()[:-100])
    rexdet("convert", "cut.rec", "--out", "cut").refused("cut short")
    assert not list((tmp_path / "cut").glob("*"))


@pytest.mark.parametrize("protocol", [0, 2, 4, 5])
def test_a_roidb_becomes_coco(protocol, rexdet, shapes, classes, tmp_path):
    for split in ("train", "val"):
        records = load_dataset(shapes, split).records
        roidb = [
            {
                "image_url": str(r.image),
                "h": np.int64(r.height),
                "w": r.width,
                "gt_class": r.labels.astype(np.int32) + 1,
                "gt_bbox": np.asfortranarray(r.boxes - np.float32([0, 0, 1, 1])),
                "gt_poly": np.array([[1], [1, 2]], object),
                "nothing": np.zeros((0, 4)),
                "flipped": False,
            }
            for r in records
        ]
        (tmp_path / f"coco_{split}2017.roidb").write_bytes(pickle.dumps(roidb, protocol))
        rexdet("convert", f"coco_{split}2017.roidb", "--out", "coco", *classes).ok()
    assert_same_data("coco", records, "val")


def test_a_roidbs_class_minus_two_is_ignored_for_every_class(rexdet, shapes, tmp_path):
    entry = {"image_url": str(shapes / "val/val_0000.png"), "h": 64, "w": 64}
    entry |= {"gt_class": [1, -2, 2], "gt_bbox": [[0, 0, 9, 9], [20, 20, 39, 39], [5, 5, 19, 19]]}
    (tmp_path / "crowdhuman_val.roidb").write_bytes(pickle.dumps([entry]))
    rexdet("convert", "crowdhuman_val.roidb", "--out", "coco").ok()
    [record] = load_dataset("coco", "val").records
    assert list(record[~record.ignore].names) == ["1", "2"]
    assert sorted(record[record.crowd].names) == ["1", "2"]
    assert record.boxes[record.crowd].tolist() == [[20, 20, 40, 40]] * 2


def test_a_roidb_that_holds_more_than_data_is_refused_and_not_run(rexdet, tmp_path):
    class Writes:
        def __reduce__(self):
            return open, ("written", "w")

    (tmp_path / "a.roidb").write_bytes(pickle.dumps([{"h": Writes()}]))
    rexdet("convert", "a.roidb", "--out", "coco").refused("io.open", "only plain data")
    assert not (tmp_path / "written").exists()


def test_an_old_gluoncv_script_works_after_one_import(tmp_path, shapes):
    script = manual_example("migrating.md", "import rexdet")
    (tmp_path / "street.jpg").write_bytes(next((shapes / "val").glob("*.png")).read_bytes())

    def run(text):
        return subprocess.run(
            [sys.executable, "-c", text], cwd=tmp_path, capture_output=True, text=True
        )

    assert "bool" in run(script.replace("import rexdet", "")).stderr
    result = run(script)
    assert result.stdout == "(1, 100, 4)\n", result.stderr
    assert (tmp_path / "tuned.params").exists()


def test_records_are_read_as_mxnet_wrote_them_also_if_they_hold_its_magic_number(tmp_path):
    magic = (0xCED7230A).to_bytes(4, "little")
    written = [((2.0, 5.0, 0.5), b"abcde"), ((7.0,), magic * 2 + b"1234" + magic + b"5")]
    writer = mx.recordio.MXRecordIO(str(tmp_path / "a.rec"), "w")
    for label, content in written:
        header = mx.recordio.IRHeader(0, label if label[1:] else label[0], 0, 0)
        writer.write(mx.recordio.pack(header, content))
    writer.close()
    assert list(_records(tmp_path / "a.rec")) == written
