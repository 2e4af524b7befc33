"""Shapes of every kind as LabelMe's entries, and as what the readers make of those."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from labelling_server import box, write_photos
from rexdet.core.data import load_dataset
from rexdet.core.structures.instances import Instances
from rexdet.core.structures.keypoints import Skeleton
from rexdet.core.structures.outlines import as_rle
from rexdet.tools.workflows.label import annotations
from rexdet.tools.workflows.label.annotations import Annotation, Shape
from rexdet.tools.workflows.label.sources import Sources
from rexdet.tools.workflows.label.store import open_store

TURNED = [[30, 10], [62, 34], [53, 46], [21, 22]]
BLANK = annotations.blank_document(96, 64)


def saved(document, shapes):
    annotation = Annotation(shapes=shapes, finished=True)
    return json.loads(json.dumps(annotations.with_annotation(document, annotation, order=0)))


def shapes_in(document):
    return annotations.annotation_of(document).shapes


def entry(label, shape_type, points, **more):
    return {"label": label, "shape_type": shape_type, "points": points, **more}


points = st.tuples(*[st.integers(0, 6000).map(lambda number: number / 100)] * 2)
keypoints = st.lists(
    st.fixed_dictionaries({"name": st.sampled_from("ab"), "at": points, "hidden": st.booleans()}),
    unique_by=lambda point: point["name"],
)
polygons = st.lists(st.lists(points, min_size=3, max_size=4), min_size=1, max_size=2)
geometries = st.one_of(
    st.just({}),
    st.fixed_dictionaries({"outline": polygons, "outline_by_model": st.booleans()}),
    st.fixed_dictionaries({"corners": st.lists(points, min_size=4, max_size=4)}),
)
shapes = st.builds(
    lambda label, geometry, own: Shape(
        **box(label, 1, 2, 30, 40, keypoints=own, outline=[]) | geometry
    ),
    st.sampled_from("ab"),
    geometries,
    keypoints,
)


@settings(max_examples=30)
@given(st.lists(st.tuples(shapes, shapes), max_size=4))
def test_shapes_of_any_kind_come_back_also_after_becoming_any_other(pairs):
    def edited(shapes):
        read_from = {"entries": True, "keypoints": {"__all__": {"entry"}}}
        return [shape.model_dump(exclude=read_from) for shape in shapes]

    first = saved(BLANK, [one for one, _ in pairs])
    assert edited(shapes_in(first)) == edited(one for one, _ in pairs)
    assert saved(first, shapes_in(first)) == first
    # As in files where objects of different classes share a group.
    entries = [[e | {"group_id": 1} for e in shape.entries] for shape in shapes_in(first)]
    others = [s.model_copy(update={"entries": e}) for (_, s), e in zip(pairs, entries, strict=True)]
    assert edited(shapes_in(saved(first, others))) == edited(others)


def test_a_mask_keeps_its_pixels_until_its_outline_is_edited():
    rle = as_rle([np.ravel(TURNED).tolist()], 96, 64)
    record = annotations.record_of(saved(BLANK, [box("pear", 21, 10, 62, 46)]), None, ["pear"])
    record.segmentations, record.model_masks = np.array([rle]), np.array([True])
    [shape] = shapes_in(document := annotations.document_of(record))
    assert shape.outline_by_model
    [kept] = saved(document, [shape.model_copy(update={"label": "plum"})])["shapes"]
    assert (kept["shape_type"], kept["mask"]) == ("mask", document["shapes"][0]["mask"])
    shape.outline[0][0], shape.outline_by_model = (25, 10), False
    shape.entries[0]["attributes"] = {"ripe": True}
    [edited] = saved(document, [shape])["shapes"]
    assert (edited["shape_type"], edited["points"][0], edited["flags"]) == ("polygon", [25, 10], {})
    assert edited["attributes"] == {"ripe": True}
    assert "mask" not in edited


def test_a_point_goes_with_the_box_around_it_and_a_stray_one_survives_a_box_drawn_later():
    inside, stray = (
        entry("pear", "point", [[3, 4]], difficult=True),
        entry("x", "point", [[50, 50]]),
    )
    document = BLANK | {"shapes": [entry("pear", "rectangle", [[1, 1], [9, 9]]), inside, stray]}
    [pear] = shapes_in(document)
    assert [(one.name, one.hidden) for one in pear.keypoints] == [("pear", True)]
    pear.keypoints[0].hidden = False
    for _ in range(2):
        document = saved(document, [pear, box("leaf", 40, 40, 60, 60)])
    assert document["shapes"][-1] == stray
    plum, _ = shapes_in(annotations.with_class_renamed(document, "pear", "plum"))
    assert (plum.label, [(p.name, p.hidden) for p in plum.keypoints]) == ("plum", [("pear", False)])


def test_proposals_have_the_outlines_corners_and_found_keypoints_of_their_detections():
    skeletons = Skeleton(), Skeleton.of(["head", "tail", "beyond"])
    found = Instances(np.array([[21.0, 10, 62, 46]]), np.array([1]), np.array([0.8]))
    found.classes, found.skeletons, found.width, found.height = ["a", "b"], skeletons, 96, 64
    found.corners, found.keypoints = (
        np.array([TURNED]),
        np.array([[[5, 6, 0.1], [7, 8, 0.9], [9, 70, 0.9]]]),
    )
    [turned] = annotations.shapes_of(found)
    found.corners, found.segmentations = (
        None,
        np.array([as_rle([np.ravel(TURNED).tolist()], 96, 64)]),
    )
    [outlined] = annotations.shapes_of(found)
    begun = annotations.with_annotation(BLANK, Annotation(shapes=[turned, outlined]), order=0)
    turned, outlined = shapes_in(begun)
    assert (np.array(turned.corners).tolist(), turned.score, begun["shapes"]) == (TURNED, 0.8, [])
    assert [(one.name, one.at, one.hidden) for one in turned.keypoints] == [("tail", (7, 8), False)]
    assert outlined.outline_by_model
    np.testing.assert_allclose(np.min(outlined.outline[0], 0), [21, 10], atol=1.5)


DOTA = {"labelTxt/000.txt": "30 10 62 34 53 46 21 22 car 0\n80 -4 99 9 95 15 76 2 car 1\n"}
POSE = {
    "data.yaml": "train: images\nnames: [ant]\nkpt_shape: [3, 3]\nflip_idx: [0, 2, 1]\n",
    "labels/000.txt": "0 0.5 0.5 0.5 0.5 0 0 0 0.5 0.5 1 0.375 0.625 2\n",
}


@pytest.mark.parametrize(("files", "column"), [(DOTA, "corners"), (POSE, "keypoints")])
def test_an_imported_set_keeps_its_corners_and_points_through_a_save_and_a_restart(
    tmp_path, files, column
):
    write_photos((data := tmp_path / "data") / "images", 1)
    for name, content in files.items():
        (data / name).parent.mkdir(exist_ok=True)
        (data / name).write_text(content)
    sources, out = Sources.read(None, data), tmp_path / "out"
    for _ in range(2):
        with open_store(out, sources.photos, sources.pictures) as store:
            sources.import_into(store)
            [picture] = store.entries.values()
            document, revision = store.document(picture)
            store.save(picture, annotations.annotation_of(document), revision)
    [old], [new] = (load_dataset(one, "all").records for one in (data, out))
    assert tuple(new.skeletons) == tuple(old.skeletons)
    for name in ("boxes", "ignore", column):
        np.testing.assert_allclose(getattr(new, name), getattr(old, name), atol=0.01)
