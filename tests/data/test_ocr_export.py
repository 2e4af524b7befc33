"""Label Studio's OCR template, which describes each region by three controls."""

import pytest

from exports import HEIGHT, WIDTH, dump, pictures, problems, read, write

SIZE = {"original_width": WIDTH, "original_height": HEIGHT}
BOX = {"x": 5, "y": 20, "width": 25, "height": 50, "rotation": 0}
POLYGON = {"points": [[50, 10], [80, 10], [80, 40]], "closed": True}
TRUTH = {"a.jpg": [("Text", [10, 20, 60, 70]), ("Text", [100, 10, 160, 40])]}


def full(unclassified):
    results = []
    for number, (kind, place) in enumerate([("rectangle", BOX), ("polygon", POLYGON)]):
        region = {"id": f"r{number}", "to_name": "image", **SIZE}
        for control, more in ((kind, {}), ("labels", {"labels": ["Text"]})):
            results.append({**region, "type": control, "value": place | more})
        results.append({**region, "type": "textarea", "value": place | {"text": ["Exit"]}})
    results += [{"id": "other", "to_name": "image", **SIZE, "value": one} for one in unclassified]
    return {"data": {"ocr": "a.jpg"}, "annotations": [{"result": results}]}


def minimal(unclassified):
    return {
        "id": 1,
        "ocr": "a.jpg",
        "bbox": [one | SIZE for one in (BOX, *unclassified)],
        "poly": [POLYGON | SIZE],
        "label": [one | SIZE | {"labels": ["Text"]} for one in (BOX, POLYGON)],
        "transcription": ["Exit", POLYGON | SIZE | {"text": ["two", "lines"]}],
    }


@pytest.mark.parametrize("export", [full, minimal])
@pytest.mark.parametrize("unclassified", [[], [BOX | {"x": 60}]])
def test_only_a_region_with_no_class_is_said_to_be_left_out(tmp_path, export, unclassified):
    pictures(tmp_path, TRUTH)
    file = write(tmp_path / "export.json", dump([export(unclassified)]))
    assert read(file) == TRUTH
    assert ("no-box" in problems(file)) == bool(unclassified)
