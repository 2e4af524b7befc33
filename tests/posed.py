"""Small data sets with rotated boxes and keypoints, on pictures of 200 x 100."""

import numpy as np

from exports import dump, pictures, write
from rexdet.core.data import load_dataset

# A box of 50 x 25 about (100, 50), turned clockwise by the angle whose cosine is 0.8.
DEGREES = 36.869898
CORNERS = [[87.5, 25], [127.5, 55], [112.5, 75], [72.5, 45]]
FLAT = np.ravel(CORNERS).tolist()
POINTS = ["nose", "left_ear", "right_ear"]
CAT = [[100, 50, 2], [90, 40, 1], [0, 0, 0]]


def only_record(path, **options):
    [record] = load_dataset(path, "all", **options).records
    return record


def coco(root, rotated=True, keypoints=True, names=POINTS, picture="a.jpg"):
    """Write a cat with three points, a turned ball with none and a stick with one."""
    pictures(root, [picture])
    categories = [
        {"id": 1, "name": "cat", "keypoints": names, "skeleton": [[1, 2], [1, 3]]},
        {"id": 2, "name": "ball"},
        {"id": 3, "name": "stick", "keypoints": ["tip"]},
    ]
    objects = [
        {"category_id": 1, "bbox": [80, 30, 40, 40], "keypoints": np.ravel(CAT).tolist()},
        {"category_id": 2, "bbox": [72.5, 25, 55, 50], "corners": FLAT},
        {"category_id": 3, "bbox": [10, 10, 20, 60], "keypoints": [20, 12, 2]},
    ]
    unwanted = ["corners"] * (not rotated) + ["keypoints"] * (not keypoints)
    annotations = [
        {"image_id": 1} | {key: value for key, value in one.items() if key not in unwanted}
        for one in objects
    ]
    images = [{"id": 1, "file_name": picture}]
    content = {"images": images, "categories": categories, "annotations": annotations}
    return write(root / "set.json", dump(content))
