"""Labels to correct, through Label Studio's server, Ultralytics and CVAT's library Datumaro.

Each is installed once, into an environment of its own in the user's cache.
"""

import io
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener
from zipfile import ZipFile

import numpy as np
import pytest
from platformdirs import user_cache_path
from pool import (
    BOXES,
    CLASSES,
    HEIGHT,
    NAMES,
    RING,
    WIDTH,
    assert_as_predicted,
    by_name,
    export,
    predictions,
)

from helpers import run, updates
from posed import CORNERS, coco, only_record
from rexdet import train
from rexdet.core.data import load_dataset
from rexdet.core.data.writing.correcting import outputs_for, write_to_correct
from rexdet.core.outputs.rule import check_outputs

pytestmark = pytest.mark.slow

CACHE = user_cache_path("rexdet-tests")  # on import, as the tests then get an empty cache
TOKEN = "0123456789abcdef"
STUDIO_SETTINGS = {
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "LOCAL_FILES_SERVING_ENABLED": "true",
}


def environment(package, version):
    folder = CACHE / f"{package}-{version}"
    if not (folder / "installed").exists():
        run(sys.executable, "-m", "venv", folder)
        run(folder / "bin/pip", "install", "--no-compile", f"{package}=={version}")
        (folder / "installed").touch()
    return folder


@pytest.fixture(scope="module")
def studio_environment():
    return environment("label-studio", "1.23.2")


@pytest.fixture(scope="module")
def datumaro():
    python = environment("datumaro", "1.13.12") / "bin/python"

    def execute(code, *arguments):
        done = run(
            python, "-c", f"import json, sys, datumaro as dm\n{code}", *arguments, check=False
        )
        assert done.returncode == 0, done.stderr
        assert "Missing annotation field" not in done.stderr  # which CVAT's own fork refuses
        return done.stdout

    return execute


@pytest.fixture
def studio(studio_environment, tmp_path):
    """Calls the API of a server on loopback."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def call(path, body=None):
        headers = {"Authorization": f"Token {TOKEN}", "Content-Type": "application/json"}
        content = None if body is None else json.dumps(body).encode()
        request = Request(f"http://127.0.0.1:{port}{path}", content, headers)
        try:
            with build_opener(ProxyHandler({})).open(request, timeout=300) as answer:
                is_json = "json" in answer.headers.get_content_type()
                return json.load(answer) if is_json and "health" not in path else answer.read()
        except HTTPError as error:
            pytest.fail(f"{path}: {error.code} {error.read()[:2000]}")

    (home := tmp_path / "server").mkdir()
    empty_database = studio_environment / "empty.sqlite3"  # making it takes most of a start
    if empty_database.exists():
        shutil.copy(empty_database, home / "label_studio.sqlite3")
    line = [studio_environment / "bin/label-studio", "start", "--no-browser", "--data-dir", home]
    line += ["--internal-host", "127.0.0.1", "--port", str(port), "--enable-legacy-api-token"]
    line += ["--username", "tester@example.com", "--password", "a test", "--user-token", TOKEN]
    variables = {"PATH": os.environ["PATH"], "HOME": str(home), **STUDIO_SETTINGS}
    with (home / "log").open("w") as log:
        server = subprocess.Popen(line, env=variables, cwd=home, stdout=log, stderr=log)
    try:
        for _ in range(1200):
            assert server.poll() is None, (home / "log").read_text()
            with suppress(OSError):
                call("/health")
                break
            time.sleep(0.5)
        if not empty_database.exists():
            shutil.copy(home / "label_studio.sqlite3", empty_database)
        yield call
    finally:
        server.kill()
        server.wait()


def test_label_studio_imports_and_its_export_trains(studio, tmp_path, tiny_config):
    pool, tasks_file = tmp_path / "pool", tmp_path / "out/tasks.json"
    write_to_correct("label_studio", tasks_file, predictions(pool, masks=True))
    config = (tmp_path / "out/tasks.config.xml").read_text()
    project = studio("/api/projects", {"title": "pool", "label_config": config})["id"]
    studio("/api/storages/localfiles", {"project": project, "path": str(pool), "title": "pool"})
    imported = studio(f"/api/projects/{project}/import", json.loads(tasks_file.read_text()))
    assert (imported["task_count"], imported["prediction_count"]) == (4, 4)
    assert studio(f"/api/projects/{project}")["parsed_label_config"]["label"]["labels"] == CLASSES

    export = f"/api/projects/{project}/export?download_all_tasks=true&exportType="
    tasks = [studio(f"/api/tasks/{one['id']}") for one in studio(export + "JSON")]
    tasks.sort(key=lambda task: task["id"])
    for task, name in zip(tasks, NAMES, strict=True):
        assert studio(task["data"]["image"]) == (pool / name).read_bytes()
    # The first is accepted, the second loses its box, and the third is copied without a look.
    for task, kept in zip(tasks, (2, 1), strict=False):
        [prediction] = task["predictions"]
        annotation = {"result": prediction["result"][:kept], "parent_prediction": prediction["id"]}
        studio(f"/api/tasks/{task['id']}/annotations/", annotation | {"lead_time": 4.2})
    chosen = {"selectedItems": {"all": False, "included": [tasks[2]["id"]]}}
    studio(f"/api/dm/actions?id=predictions_to_annotations&project={project}", chosen)

    for kind in ("JSON_MIN", "JSON"):
        (exported := tmp_path / kind / "export.json").parent.mkdir()
        exported.write_text(json.dumps(studio(export + kind)))
        records = by_name(load_dataset([tasks_file, exported], "all"))
        authors = [records[name].labelled_by for name in NAMES]
        assert authors[:2] + authors[3:] == ["person", "person", "model"]
        assert authors[2] == "model" or kind == "JSON_MIN"  # which does not say how it was made
        assert [len(records[name]) for name in NAMES] == [2, 1, 2, 0]
        assert records[NAMES[0]].mask_areas.max() == pytest.approx(RING.sum(), rel=0.03)
    assert_as_predicted(records[NAMES[0]], masks=True)
    assert {r.labelled_by for r in load_dataset([tasks_file, exported], "val").records} == {
        "person"
    }
    trained = train(tiny_config, [tasks_file, exported], tmp_path / "run", epochs=1)
    assert np.isfinite(updates(trained.folder)[0]["loss"])


def test_label_studio_turns_a_box_as_we_do_and_keeps_the_parents_of_points(studio, tmp_path):
    write_to_correct(
        "label_studio", file := tmp_path / "a.json", load_dataset(coco(tmp_path / "in"), "all")
    )
    config = (tmp_path / "a.config.xml").read_text()
    project = studio("/api/projects", {"title": "posed", "label_config": config})["id"]
    [task] = json.loads(file.read_text())
    task["annotations"] = [{"result": task["predictions"][0]["result"]}]
    assert studio(f"/api/projects/{project}/import", [task])["prediction_count"] == 1
    export = f"/api/projects/{project}/export?exportType="
    file.write_text(json.dumps(studio(export + "JSON")))
    assert {name for name, *_ in only_record(file).named_keypoints(0)} == {"nose", "left_ear"}

    for part in ("predictions", "annotations"):  # with points, it would write pose rows
        results = task[part][0]["result"]
        task[part][0]["result"] = [one for one in results if "parentID" not in one]
    config = re.sub(r"(?s)<KeyPointLabels.*</KeyPointLabels>", "", config)
    project = studio("/api/projects", {"title": "turned", "label_config": config})["id"]
    studio(f"/api/projects/{project}/import", [task])
    archive = ZipFile(io.BytesIO(studio(f"/api/projects/{project}/export?exportType=YOLO_OBB")))
    [rows] = [archive.read(name) for name in archive.namelist() if re.match(r"labels/.+", name)]
    corners = np.loadtxt(io.BytesIO(rows))[1, 1:].reshape(4, 2) * (200, 100)
    np.testing.assert_allclose(corners, CORNERS, atol=0.01)


def test_a_brush_mask_from_label_studios_own_encoder(studio_environment, tmp_path):
    predictions(tmp_path)
    np.save(tmp_path / "ring.npy", RING * np.uint8(255))
    code = "import sys, numpy; from label_studio_sdk.converter.brush import mask2rle\n"
    code += "print(list(map(int, mask2rle(numpy.load(sys.argv[1])))))"
    rle = json.loads(
        run(studio_environment / "bin/python", "-c", code, tmp_path / "ring.npy").stdout
    )
    result = {"original_width": 120, "original_height": 80}
    result["value"] = {"format": "rle", "rle": rle, "brushlabels": ["ring"]}
    task = {"data": {"image": "empty.png"}, "annotations": [{"result": [result]}]}
    (tmp_path / "export.json").write_text(json.dumps([task]))
    np.testing.assert_array_equal(load_dataset(tmp_path, "all").records[0].masks, [RING])


THROUGH_DATUMARO = """
source, kind, out = sys.argv[1:]
dataset = dm.Dataset.import_from(source, kind)
names = [label.name for label in dataset.categories()[dm.AnnotationType.label]]
print(json.dumps({
    item.id: [
        [one.type.name, names[one.label], [*map(float, one.get_bbox())], one.attributes]
        for one in item.annotations
    ]
    for item in dataset
}))
# As CVAT does, keep the items and their shapes, and nothing else of the file.
dm.Dataset.from_iterable(dataset, categories=dataset.categories()).export(out, "coco_instances")
"""


@pytest.mark.parametrize("masks", [False, True])
@pytest.mark.parametrize(("name", "kind"), [("a.json", "coco_instances"), ("a.xml", "cvat")])
def test_datumaro_imports_and_its_export_is_a_persons(datumaro, tmp_path, name, kind, masks):
    file = tmp_path / "annotations" / name  # Datumaro by itself looks in these places
    write_to_correct("cvat", file, predictions(tmp_path / "pool", masks))
    for images in ("images", "annotations/images"):
        (tmp_path / images).symlink_to(tmp_path / "pool")
    items = json.loads(datumaro(THROUGH_DATUMARO, file, kind, tmp_path / "back"))
    assert sorted(items) == [name.removesuffix(".png") for name in NAMES]
    assert items["empty"] == []
    shapes = {shape[1]: shape for shape in reversed(items["deep/a"])}
    assert [shapes[CLASSES[n]][0] for n in (1, 0)] == ["polygon" if masks else "bbox", "bbox"]
    x1, y1, x2, y2 = BOXES[1]
    assert shapes["cat"][2] == pytest.approx([x1, y1, x2 - x1, y2 - y1], abs=0.2)
    assert kind == "cvat" or shapes["cat"][3]["source"] == "auto"

    back = by_name(load_dataset(tmp_path / "back", "all", images=tmp_path / "pool"))
    assert [back[name].labelled_by for name in NAMES] == ["person"] * 4
    assert_as_predicted(back["deep/a.png"], masks, "cvat")


@pytest.mark.parametrize("masks", [False, True])
def test_datumaro_imports_every_object_of_predicts_coco(datumaro, tmp_path, masks):
    file = tmp_path / "annotations/a.json"
    write_to_correct("coco", file, predictions(file.parent, masks))  # it refuses `..` in a name
    (tmp_path / "images").mkdir()
    items = json.loads(datumaro(THROUGH_DATUMARO, file, "coco_instances", tmp_path / "back"))
    found = [{shape[1] for shape in shapes} for _, shapes in sorted(items.items())]
    assert found == [set(CLASSES[:2])] * 3 + [set()]


@pytest.mark.parametrize("masks", [False, True])
def test_the_mark_for_cvat_survives_datumaros_reader(datumaro, tmp_path, masks):
    file = tmp_path / "annotations/a.json"
    write_to_correct("cvat", file, predictions(tmp_path / "pool", masks))
    (tmp_path / "images").symlink_to(tmp_path / "pool")
    code = """
dataset = dm.Dataset.import_from(sys.argv[1], "coco_instances")
names = [label.name for label in dataset.categories()[dm.AnnotationType.label]]
pictures = {}
for item in dataset:
    # CVAT keeps a polygon, and not the box around it as well.
    shapes = {one.id: one for one in sorted(item.annotations, key=lambda one: one.type.name)}
    pictures[item.id + ".png"] = [
        [names[one.label], [*map(float, one.points)]] for one in shapes.values()
    ]
print(json.dumps(pictures))
"""
    export(json.loads(datumaro(code, file)), back := tmp_path / "back/annotations.xml")
    records = load_dataset(back, "all", images=tmp_path / "pool").records
    assert [record.labelled_by for record in records] == ["model"] * 4


THROUGH_ULTRALYTICS = """
import json, sys
from ultralytics.data import YOLODataset, utils

utils.check_font = lambda *_: None  # which would download one
data = utils.check_det_dataset(sys.argv[1], autodownload=False)
labels = YOLODataset(data["train"], data=data, task=sys.argv[2], augment=False).labels
rows = [[x["cls"].ravel().tolist(), x["bboxes"].tolist(), len(x["segments"])] for x in labels]
print(json.dumps([list(data["names"].values()), rows]))
"""


@pytest.mark.parametrize("masks", [False, True])
def test_ultralytics_loads_predicts_yolo_folder(tmp_path, masks):
    write_to_correct("yolo", out := tmp_path / "out", predictions(tmp_path / "pool", masks))
    line = [
        environment("ultralytics", "8.4.190") / "bin/python",
        "-c",
        THROUGH_ULTRALYTICS,
        out / "data.yaml",
    ]
    variables = {"HOME": str(tmp_path), "YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false"}
    said = run(*line, "segment" if masks else "detect", env=variables, cwd=tmp_path).stdout
    names, pictures = json.loads(said.splitlines()[-1])
    assert names == CLASSES
    assert sorted(len(labels) for labels, _, _ in pictures) == [0, 2, 2, 2]
    for labels, boxes, polygons in (one for one in pictures if one[0]):
        centres, sides = np.split(np.array(boxes) * ([WIDTH, HEIGHT] * 2), 2, axis=1)
        corners = np.hstack([centres - sides / 2, centres + sides / 2])
        assert (labels, polygons) == ([1, 0], 2 * masks)
        np.testing.assert_allclose(corners, BOXES, atol=1 if masks else 0.01)
    check_outputs(outputs_for("yolo", out), [], overwrite=False)  # its cache is nobody's label
