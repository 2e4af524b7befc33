"""One small data set, written as each labelling tool would export it."""

import csv
import io
import json
from xml.sax.saxutils import escape, quoteattr

import numpy as np
from PIL import Image

from rexdet.core.data import load_dataset

WIDTH, HEIGHT = 200, 100
CLASSES = ["Dog", "café table", "<b>x</b>"]
TRUTH = {
    "a.jpg": [("Dog", [10, 20, 60, 70]), ("café table", [0, 0, 100.5, 50])],
    "b c.jpg": [("<b>x</b>", [150, 25, 200, 100])],
    "empty.jpg": [],
}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def pictures(folder, names=TRUTH):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        Image.new("RGB", (WIDTH, HEIGHT), "teal").save(folder / name)


def read(path, split="all", **options):
    """In the form of TRUTH."""
    dataset = load_dataset(path, split, **{"verify": True, **options})
    return {
        record.image.name.lower(): [
            (dataset.classes[label], np.round(box.astype(float), 2).tolist())
            for label, box in zip(record.labels, record.boxes, strict=True)
        ]
        for record in dataset.records
    }


def record_of(path, name="a.jpg"):
    return next(one for one in load_dataset(path, "all").records if one.image.name == name)


def problems(path, **options):
    """By kind, the last of each."""
    found = load_dataset(path, "all", **{"verify": True, **options}).problems
    return {problem.kind: str(problem) for problem in found}


def coco_content(ids=(0, 7, 90), truth=TRUTH):
    annotations = [
        {"image_id": image, "category_id": ids[CLASSES.index(name)], "bbox": [x, y, r - x, b - y]}
        for image, objects in enumerate(truth.values())
        for name, (x, y, r, b) in objects
    ]
    return {
        "images": [
            {"id": image, "file_name": name, "width": WIDTH, "height": HEIGHT}
            for image, name in enumerate(truth)
        ],
        "categories": [{"id": id_, "name": name} for id_, name in zip(ids, CLASSES, strict=True)],
        "annotations": [{"id": number, **one} for number, one in enumerate(annotations)],
    }


def dump(content):
    return json.dumps(content, indent=1, ensure_ascii=False)


def coco(root, content=None):
    pictures(root)
    return write(root / "labels.json", dump(content or coco_content()))


def coco_2017(root):
    pictures(root / "train2017")
    write(root / "annotations/instances_train2017.json", dump(coco_content()))


def coco_roboflow(root):
    pictures(root / "train")
    write(root / "train/_annotations.coco.json", dump(coco_content()))


def voc_text(name, objects):
    tags = ("xmin", "ymin", "xmax", "ymax")
    lines = [f"<filename>{name}</filename>"]
    lines.append(f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>")
    for label, box in objects:
        corners = "".join(f"<{tag}>{value}</{tag}>" for tag, value in zip(tags, box, strict=True))
        lines.append(f"<object><name>{escape(label)}</name><bndbox>{corners}</bndbox></object>")
    return "\n".join(["<annotation>", *lines, "</annotation>\n"])


def voc_beside(root, picture_folder=".", label_folder="."):
    pictures(root / picture_folder)
    for name, objects in TRUTH.items():
        write(root / label_folder / name.replace(".jpg", ".xml"), voc_text(name, objects))


def voc(root):
    voc_beside(root, "JPEGImages", "Annotations")


def voc_image_sets(root):
    voc(root)
    write(root / "ImageSets/Main/train.txt", "a\nempty\n")
    write(root / "ImageSets/Main/val.txt", "b c\n")


def yolo_files(root, picture_folder, label_folder):
    pictures(root / picture_folder)
    for name, objects in TRUTH.items():
        text = ""
        for label, (x, y, r, b) in objects:
            shares = np.array([(x + r) / 2, (y + b) / 2, r - x, b - y]) / [
                WIDTH,
                HEIGHT,
                WIDTH,
                HEIGHT,
            ]
            text += " ".join(map(str, [CLASSES.index(label), *shares])) + "\n"
        write(root / label_folder / name.replace(".jpg", ".txt"), text)


def yolo(root):
    yolo_files(root, "images", "labels")
    write(root / "classes.txt", "\n".join(CLASSES) + "\n")


def yolo_beside(root):
    yolo_files(root, ".", ".")
    write(root / "classes.txt", "\n".join(CLASSES))


def yolo_classes_among_labels(root):
    yolo_files(root, "images", "labels")
    write(root / "labels/classes.txt", "\n".join(CLASSES))


def yolo_roboflow(root):
    yolo_files(root, "train/images", "train/labels")
    write(root / "data.yaml", f"train: ../train/images\ntest: ../test/images\nnames: {CLASSES}\n")


def yolo_ultralytics(root):
    yolo_files(root, "images/train", "labels/train")
    write(root / "pictures.txt", "".join(f"./images/train/{name}\n" for name in TRUTH))
    names = "".join(f"  {index}: {name}\n" for index, name in enumerate(CLASSES))
    write(root / "set.yaml", f"path: ../datasets/old\ntrain: pictures.txt\nnames:\n{names}")


def darknet(root):
    yolo_files(root, "obj_train_data", "obj_train_data")
    write(root / "obj.names", "\n".join(CLASSES) + "\n")
    write(root / "train.txt", "".join(f"data\\obj_train_data\\{name}\n" for name in TRUTH))


def cvat(root):
    pictures(root / "images")
    lines = ['<?xml version="1.0"?>', "<annotations>"]
    for name, objects in TRUTH.items():
        lines.append(f'<image name="{name}" width="{WIDTH}" height="{HEIGHT}">')
        for label, (x, y, r, b) in objects:
            lines.append(f'<box label={quoteattr(label)} xtl="{x}" ytl="{y}" xbr="{r}" ybr="{b}"/>')
        lines.append("</image>")
    return write(root / "annotations.xml", "\n".join([*lines, "</annotations>"]))


def label_studio(root):
    pictures(root / "images")

    def result(label, box):
        x, y, r, b = np.array(box) * 100 / [WIDTH, HEIGHT, WIDTH, HEIGHT]
        value = {"x": x, "y": y, "width": r - x, "height": b - y, "rectanglelabels": [label]}
        return {"original_width": WIDTH, "original_height": HEIGHT, "value": value}

    tasks = [
        {
            "data": {"image": f"/data/upload/1/0a1b2c3d-{name.replace(' ', '%20')}"},
            "annotations": [{"result": [result(*one) for one in objects]}],
        }
        for name, objects in TRUTH.items()
    ]
    write(root / "project-1.json", dump(tasks))


def table_text(header, row, separator=",", **options):
    """`row` gives the cells of a picture's name, a class and corners; of a name alone if empty."""
    text = io.StringIO()
    rows = [row(name, *one) for name, objects in TRUTH.items() for one in objects]
    csv.writer(text, delimiter=separator, lineterminator="\n", **options).writerows(
        [*([header] if header else []), *rows, ["empty.jpg", *[""] * (len(rows[0]) - 1)]]
    )
    return text.getvalue()


def csv_tensorflow(root, **options):
    pictures(root / "images")
    header = ["filename", "width", "height", "class", "xmin", "ymin", "xmax", "ymax"]
    text = table_text(
        header, lambda name, label, box: [name, WIDTH, HEIGHT, label, *box], **options
    )
    return write(root / "labels.csv", text)


def csv_retinanet(root, **options):
    pictures(root)
    text = table_text(None, lambda name, label, box: [name, *box, label], **options)
    return write(root / "_annotations.csv", text)


def csv_kaggle(root, **options):
    pictures(root / "train")
    header = ["image_id", "bbox", "label"]
    text = table_text(header, lambda name, label, box: [name[:-4], xywh(box), label], **options)
    return write(root / "train.csv", text)


def xywh(box):
    return [box[0], box[1], box[2] - box[0], box[3] - box[1]]


def via_regions(objects):
    return [
        {
            "shape_attributes": {"name": "rect", "x": x, "y": y, "width": r - x, "height": b - y},
            "region_attributes": {"animal": label},
        }
        for label, (x, y, r, b) in objects
    ]


def via(root):
    pictures(root)
    entries = {f"{n}1": {"filename": n, "regions": via_regions(o)} for n, o in TRUTH.items()}
    return write(root / "project.json", dump({"_via_img_metadata": entries}))


def via_csv(root):
    pictures(root)
    text = io.StringIO()
    rows = [["#filename", "region_shape_attributes", "region_attributes"], ["empty.jpg", {}, {}]]
    for name, objects in TRUTH.items():
        for one in via_regions(objects):
            rows.append([name, *(json.dumps(part, ensure_ascii=False) for part in one.values())])
    csv.writer(text, lineterminator="\n").writerows(rows)
    return write(root / "via.csv", text.getvalue())


def labelme(root):
    pictures(root)
    for name, objects in TRUTH.items():
        shapes = [
            {"label": label, "shape_type": "rectangle", "points": [[r, y], [x, b]]}
            for label, (x, y, r, b) in objects
        ]
        content = {"shapes": shapes, "imagePath": "..\\old\\a.jpg", "imageData": None}
        write(root / name.replace(".jpg", ".json"), dump(content))


def keras(root):
    pictures(root / "train")
    write(root / "train/_classes.txt", "\n".join(CLASSES))
    lines = [
        " ".join([name, *(",".join(map(str, [*box, CLASSES.index(c)])) for c, box in objects)])
        for name, objects in TRUTH.items()
    ]
    return write(root / "train/_annotations.txt", "\n".join(lines))


def sagemaker_job(objects, **metadata):
    keys = ("left", "top", "width", "height")
    boxes = [
        {"class_id": CLASSES.index(label), **dict(zip(keys, xywh(box), strict=True))}
        for label, box in objects
    ]
    names = {CLASSES.index(label): label for label, _ in objects}
    return {"annotations": boxes}, {"class-map": names, **metadata}


def sagemaker(root):
    pictures(root / "images")
    keys = ("source-ref", "pets", "pets-metadata")
    entries = [[f"s3://bucket/{name}", *sagemaker_job(one)] for name, one in TRUTH.items()]
    lines = [json.dumps(dict(zip(keys, one, strict=True)), ensure_ascii=False) for one in entries]
    return write(root / "output.manifest", "\n".join(lines))


def create_ml(root):
    pictures(root)

    def annotation(label, box):
        x, y, width, height = xywh(box)
        centred = {"x": x + width / 2, "y": y + height / 2, "width": width, "height": height}
        return {"label": label, "coordinates": centred}

    entries = [{"image": n, "annotations": [annotation(*x) for x in o]} for n, o in TRUTH.items()]
    return write(root / "annotations.json", dump(entries))


def hugging_face(root):
    pictures(root / "train")
    lines = []
    for name, objects in TRUTH.items():
        columns = {"bbox": [xywh(box) for _, box in objects], "category": [c for c, _ in objects]}
        lines.append(json.dumps({"file_name": name, "objects": columns}, ensure_ascii=False))
    return write(root / "train/metadata.jsonl", "\n".join(lines))


def dota(root):
    pictures(root / "images")
    for name, objects in TRUTH.items():
        rows = [f"{x} {y} {r} {y} {r} {b} {x} {b} {label} 0" for label, (x, y, r, b) in objects]
        text = "\n".join(["imagesource:GoogleEarth", "gsd:null", *rows])
        write(root / "labelTxt" / name.replace(".jpg", ".txt"), text)


def kitti_row(label, box):
    return " ".join(map(str, [label, 0, 0, -1.5, *box, *[1.0] * 7]))


def kitti(root):
    pictures(root / "training/image_2")
    for name, objects in TRUTH.items():
        text = "\n".join(kitti_row(*one) for one in objects)
        write(root / "training/label_2" / name.replace(".jpg", ".txt"), text)


EXPORTS = [
    *(coco, coco_2017, coco_roboflow, voc, voc_beside, voc_image_sets, cvat, label_studio),
    *(yolo, yolo_beside, yolo_classes_among_labels, yolo_roboflow, yolo_ultralytics, darknet),
    csv_tensorflow,
    csv_retinanet,
    csv_kaggle,
    via,
    via_csv,
    labelme,
    keras,
    sagemaker,
    create_ml,
    hugging_face,
    dota,
    kitti,
]
