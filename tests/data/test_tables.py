"""Tables with no header, and Vertex AI's as spreadsheets save them."""

import csv
import io

import pytest

from exports import HEIGHT, WIDTH, pictures, problems, read, write
from rexdet.core.errors import InputError

OBJECTS = [("a.jpg", "Dog", 10, 20, 60, 70), ("a.jpg", "a cat", 120, 5, 150, 45)]
OBJECTS += [("b.jpg", "Dog", 90, 30, 110, 70)]
TRUTH = {
    "a.jpg": [("Dog", [10, 20, 60, 70]), ("a cat", [120, 5, 150, 45])],
    "b.jpg": [("Dog", [90, 30, 110, 70])],
}
MAKE_SENSE = "name x y w h file W H"


def table(root, layout, objects=OBJECTS, separator=","):
    pictures(root, TRUTH)
    rows = []
    for file, name, x, y, right, bottom in objects:
        cells = {"file": file, "name": name, "x": x, "y": y, "right": right, "bottom": bottom}
        cells |= {"w": right - x, "h": bottom - y, "W": WIDTH, "H": HEIGHT}
        rows.append(separator.join(str(cells[column]) for column in layout.split()))
    return write(root / "labels.csv", "\n".join(rows))


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize(
    ("layout", "is_doubted"),
    [
        (MAKE_SENSE, False),
        ("file W H name x y right bottom", False),
        ("file x y right bottom name W H", False),
        ("file name x y right bottom", True),
        ("file name x y w h", True),
        ("name x y right bottom file W H", True),
    ],
)
def test_cells_give_the_layout_away(tmp_path, layout, is_doubted, separator):
    table(tmp_path, layout, separator=separator)
    assert read(tmp_path) == TRUTH
    assert ("if that is wrong" in problems(tmp_path)["box-columns"]) == is_doubted


@pytest.mark.parametrize(
    "layout", [MAKE_SENSE, "file W H name x y right bottom", "file x y right bottom name W H"]
)
def test_numbered_classes_are_told_from_sizes_and_corners(tmp_path, layout):
    numbered = [(file, len(name), *box) for file, name, *box in OBJECTS]
    expected = {file: [(str(len(n)), box) for n, box in inside] for file, inside in TRUTH.items()}
    assert read(table(tmp_path, layout, numbered)) == expected


def test_make_senses_sides_are_not_taken_for_corners_where_both_would_fit(tmp_path):
    assert read(table(tmp_path, MAKE_SENSE, OBJECTS[:1])) == {"a.jpg": TRUTH["a.jpg"][:1]}


def test_an_empty_column_does_no_harm(tmp_path):
    file = table(tmp_path, MAKE_SENSE)
    assert read(write(file, file.read_text().replace(".jpg,", ".jpg,,"))) == TRUTH


def test_a_table_with_no_class_has_one(tmp_path):
    assert read(table(tmp_path, "file x y right bottom"))["b.jpg"] == [
        ("object", [90, 30, 110, 70])
    ]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("1,2,30,40,50,a.jpg", "could be .* or .*; add a header"),
        ("a.jpg,Dog,0.5,0.5,0.2,0.2", "fit no known order"),
        ("Dog,150,20,90,10,a.jpg,200,100", "fit no known order"),
        ("a.jpg,Dog,1,2,30,40\na.jpg,Dog,1,2,wide,40", "csv:2: 'wide' is not a number"),
        ("a.jpg,Dog,1,n/a,30,40\na.jpg,Dog,1,2,30,40", "csv:1: .* no row of picture 1, text 2"),
        (",1,2,30,40,a.jpg\nDog,1,2,30,40,a.jpg", "csv:1: this row has an empty cell"),
        ("Bild,Art,a,b,c,d\na.jpg,Dog,1,2,30,40", "no header in .* names both"),
    ],
)
def test_a_layout_in_doubt_is_refused(tmp_path, rows, cause):
    pictures(tmp_path)
    with pytest.raises(InputError, match=cause):
        read(write(tmp_path / "labels.csv", rows))


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize("split", [[], ["TRAIN"]])
def test_vertex_ais_table_with_any_separator_and_quotes(tmp_path, split, separator, quoting):
    pictures(tmp_path, TRUTH)
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting)
    for file, name, *box in OBJECTS:
        x1, y1, x2, y2 = (str(n / side) for n, side in zip(box, [WIDTH, HEIGHT] * 2, strict=True))
        shares = [x1, y1, "", "", x2, y2, "", ""]
        shares = [share.replace(".", ",") for share in shares] if separator == ";" else shares
        writer.writerow([*split, f"gs://bucket/{file}", name, *shares])
    write(tmp_path / "labels.csv", text.getvalue())
    assert read(tmp_path) == TRUTH


def test_vertex_ais_table_with_a_title_spaces_and_an_empty_row(tmp_path):
    pictures(tmp_path, ["b.jpg"])
    row = 'TRAIN, gs://bucket/b.jpg, "Dog", 0.45, 0.3, , , 0.55, 0.7, , '
    write(tmp_path / "labels.csv", f"Our dogs\n{row}\n,,,,,,,,,,\n")
    assert read(tmp_path) == {"b.jpg": TRUTH["b.jpg"]}
