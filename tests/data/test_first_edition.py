"""A run that began with the first edition of the rules reads its files as it did then."""

import numpy as np
import pytest
import tifffile

from exports import pictures, write
from rexdet.core.data.reading.datasets import read_collection
from rexdet.core.data.reading.locating import EDITION, FIRST_EDITION, ReadOptions


def boxes_by_picture(path, edition):
    data = read_collection(path, ReadOptions(verify=True, edition=edition))
    return {record.image.name: len(record) for record in data.records}


@pytest.mark.parametrize(("edition", "objects"), [(FIRST_EDITION, 2), (EDITION, 1)])
def test_grouped_shapes_were_separate_objects(tmp_path, edition, objects):
    pictures(tmp_path, ["a.jpg"])
    parts = [f'<box label="dog" group_id="1" xtl="{x}" ytl="5" xbr="60" ybr="9"/>' for x in (1, 30)]
    image = f'<image name="a.jpg">{"".join(parts)}</image>'
    write(tmp_path / "annotations.xml", f"<annotations>{image}</annotations>")
    assert boxes_by_picture(tmp_path, edition) == {"a.jpg": objects}


def test_tiffs_of_float_colours_were_left_out(tmp_path):
    for seed, kind in enumerate(["u1", "u2", "f4"]):
        bands = np.random.default_rng(seed).integers(0, 256, (20, 30, 3)).astype(kind)
        tifffile.imwrite(tmp_path / f"{kind}.tif", bands, photometric="rgb")
        write(tmp_path / f"{kind}.txt", "0 0.5 0.5 0.2 0.2")
    assert boxes_by_picture(tmp_path, FIRST_EDITION) == {"u1.tif": 1, "u2.tif": 1}
    assert boxes_by_picture(tmp_path, EDITION) == {"u1.tif": 1, "u2.tif": 1, "f4.tif": 1}


def test_a_quoted_table_of_vertex_ai_was_passed_over(tmp_path):
    pictures(tmp_path, ["a.jpg", "b.jpg"])
    write(tmp_path / "one.csv", "gs://bucket/a.jpg,dog,0.1,0.1,,,0.5,0.5,,")
    write(tmp_path / "two.csv", '"gs://bucket/b.jpg","dog","0.1","0.1","","","0.5","0.5","",""')
    assert boxes_by_picture(tmp_path, FIRST_EDITION) == {"a.jpg": 1}
    assert boxes_by_picture(tmp_path, EDITION) == {"a.jpg": 1, "b.jpg": 1}
