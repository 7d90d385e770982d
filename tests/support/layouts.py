"""One small dataset, written in each format's layouts."""

import json
import zlib

from PIL import Image

SIZE = (200, 100)
NAMES = ("car", "van")
OBJECTS = {  # by split and image: class, x, y, width, height
    "train": {"a": [(0, 10, 20, 30, 40), (1, 100, 50, 50, 25)], "b": []},
    "val": {"c": [(1, 1.5, 2, 8, 9)]},
}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_image(path, size=SIZE, **options):
    Image.new("RGB", size).save(write(path, b""), **options)
    return path


def visdrone_text(objects):
    return "".join(f"{x},{y},{w},{h},1,{label + 4},0,0\n" for label, x, y, w, h in objects)


def yolo_text(objects):
    rows = (
        (k, (x + w / 2) / 200, (y + h / 2) / 100, w / 200, h / 100) for k, x, y, w, h in objects
    )
    return "".join(" ".join(map(str, row)) + "\n" for row in rows)


def voc_text(objects, size=SIZE):
    entries = "".join(
        f"<object>\n<name>{NAMES[label]}</name><difficult>0</difficult>\n<bndbox><xmin>{x}</xmin>"
        f"<ymin>{y}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox>\n</object>\n"
        for label, x, y, w, h in objects
    )
    stated = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f'<?xml version="1.0"?>\n<annotation>{stated}\n{entries}</annotation>\n'


def dota_text(objects):
    rows = (
        f"{x} {y} {x + w} {y} {x + w} {y + h} {x} {y + h} {NAMES[label]} 0\n"
        for label, x, y, w, h in objects
    )
    return "imagesource:GoogleEarth\ngsd:0.146\n" + "".join(rows)


def rotated_voc_text(objects):
    entries = "".join(
        f"<object><type>robndbox</type><name>{NAMES[label]}</name>\n<robndbox><cx>{x + w / 2}</cx>"
        f"<cy>{y + h / 2}</cy><w>{w}</w><h>{h}</h><angle>0</angle></robndbox></object>\n"
        for label, x, y, w, h in objects
    )
    return f"<annotation>\n{entries}</annotation>\n"


def cvat_project(root):
    entries = ""
    for split, subset in (("train", "Train"), ("val", "Validation")):
        for name, objects in OBJECTS[split].items():
            write_image(root / "images" / subset / f"{name}.jpg")
            entries += f'<image name="{name}.jpg" subset="{subset}" width="200" height="100">\n'
            for label, x, y, w, h in objects:
                corners = f'xtl="{x}" ytl="{y}" xbr="{x + w}" ybr="{y + h}"'
                entries += f'<box label="{NAMES[label]}" {corners}/>\n'
            entries += "</image>\n"
    labels = "".join(f"<label><name>{name}</name></label>" for name in NAMES)
    meta = f"<meta><project><labels>{labels}</labels></project></meta>"
    write(root / "annotations.xml", f"<annotations>\n{meta}\n{entries}</annotations>\n")
    return root


def visdrone_videos(root):
    """A sequence for each image, whose frame is named 0000001."""
    for split, images in OBJECTS.items():
        for name, objects in images.items():
            folder = root / f"VisDrone2019-VID-{split}"
            write_image(folder / "sequences" / name / "0000001.jpg")
            rows = visdrone_text(objects).splitlines(keepends=True)
            write(folder / "annotations" / f"{name}.txt", "".join(f"1,7,{row}" for row in rows))
    return root


def flight(root, names, folder=""):
    """YOLO images with one box, each unlike the others."""
    for name in names:
        image = write_image(root / "images" / folder / f"{name}.jpg", comment=f"{folder}/{name}")
        place = zlib.crc32(image.read_bytes()) % 10_000
        box = 1, place % 100, place // 200, 8, 9
        write(root / "labels" / folder / f"{name}.txt", yolo_text([box]))
    return root


def coco_labels(images, prefix=""):
    """With gaps in the ids, and the annotations' ids repeated."""
    ids = {name: 100 - 7 * index for index, name in enumerate(images)}
    return {
        "images": [
            {"id": key, "file_name": f"{prefix}{name}.jpg", "width": 200, "height": 100}
            for name, key in ids.items()
        ],
        "categories": [{"id": 8, "name": "van"}, {"id": 3, "name": "car"}],
        "annotations": [
            {"id": 1, "image_id": ids[name], "category_id": (3, 8)[label], "bbox": box}
            for name, objects in images.items()
            for label, *box in objects
        ],
    }


def per_image(image, label, text, extras=None):
    def layout(root):
        for split, images in OBJECTS.items():
            for name, objects in images.items():
                words = {"split": split, "long": split.replace("val", "valid"), "name": name}
                write_image(root / image.format(**words))
                write(root / label.format(**words), text(objects))
        for name, content in (extras or {}).items():
            write(root / name, content)
        return root

    return layout


def per_split(image, labels, prefix=""):
    def layout(root):
        for split, images in OBJECTS.items():
            for name in images:
                write_image(root / image.format(split=split, name=name))
            write(root / labels.format(split=split), json.dumps(coco_labels(images, prefix)))
        return root

    return layout


LISTS = {"train.txt": "a\nb\n", "val.txt": "c\n", "trainval.txt": "a\nb\nc\n", "car_val.txt": "c 1"}
LAYOUTS = {
    "visdrone": per_image(
        "VisDrone2019-DET-{split}/images/{name}.jpg",
        "VisDrone2019-DET-{split}/annotations/{name}.txt",
        visdrone_text,
    ),
    "voc devkit": per_image(
        "VOCdevkit/VOC2007/JPEGImages/{name}.jpg",
        "VOCdevkit/VOC2007/Annotations/{name}.xml",
        voc_text,
        {f"VOCdevkit/VOC2007/ImageSets/Main/{name}": text for name, text in LISTS.items()}
        | {"VOCdevkit/VOC2007/ImageSets/Layout/val.txt": "a 1\n"},
    ),
    "voc dior": per_image(
        "JPEGImages-trainval/{name}.jpg",
        "Annotations/Horizontal Bounding Boxes/{name}.xml",
        voc_text,
        {f"ImageSets/Main/{name}": text for name, text in LISTS.items()},
    ),
    "voc roboflow": per_image(
        "{long}/{name}.JPG", "{long}/{name}.XML", voc_text, {"README.roboflow.txt": "Hello"}
    ),
    "voc fiftyone": per_image("{split}/data/{name}.jpg", "{split}/labels/{name}.xml", voc_text),
    "voc flat labels": per_image("images/{split}/{name}.jpg", "annotations/{name}.xml", voc_text),
    "voc cvat": per_image(
        "JPEGImages/{split}_clip/{name}.jpg",
        "Annotations/{split}_clip/{name}.xml",
        voc_text,
        {
            "ImageSets/Main/Train.txt": "train_clip/a\ntrain_clip/b",
            "ImageSets/Main/Validation.txt": "val_clip/c",
        },
    ),
    "voc paddle": per_image(
        "images/{name}.jpg",
        "annotations/{name}.xml",
        voc_text,
        {
            "train_list.txt": "images/a.jpg annotations/a.xml\nimages/b.jpg annotations/b.xml",
            "val_list.txt": "images/c.jpg annotations/c.xml",
        },
    ),
    "voc rotated": per_image("{split}/{name}.jpg", "{split}/{name}.xml", rotated_voc_text),
    "cvat": cvat_project,
    "dota": per_image("{split}/images/{name}.jpg", "{split}/labelTxt/{name}.txt", dota_text),
    "dota release": per_image(
        "DOTA/{split}/images/{name}.jpg",
        "DOTA/{split}/labelTxt-v1.5/DOTA-v1.5_{split}/{name}.txt",
        dota_text,
    ),
    "dota in labels": per_image(
        "images/{split}/{name}.jpg", "labels/{split}/{name}.txt", dota_text
    ),
    "coco": per_split("{split}2017/{name}.jpg", "annotations/instances_{split}2017.json"),
    "coco roboflow": per_split("{split}/{name}.jpg", "{split}/_annotations.coco.json"),
    "coco from windows": per_split("pictures/{name}.jpg", "{split}.json", "C:\\Ann\\pictures\\"),
    "yolo": per_image(
        "images/{split}/{name}.jpg",
        "labels/{split}/{name}.txt",
        yolo_text,
        {"x.yaml": "path: /gone\ntrain: images/train\nval: [images/val]\nnames: {0: car, 1: van}"},
    ),
    "yolo roboflow": per_image(
        "{long}/images/{name}.jpg",
        "{long}/labels/{name}.txt",
        yolo_text,
        {"data.yaml": "train: ../train/images\nval: ../valid/images\nnc: 2\nnames: [car, van]\n"},
    ),
    "yolo lists": per_image(
        "images/{name}.jpg",
        "labels/{name}.txt",
        yolo_text,
        {
            "data.yaml": "train: one.txt\nval: two.txt\ntest:\nnames:\n- car\n- van\n",
            "one.txt": "./images/a.jpg\n/home/ann/images/b.jpg\n",
            "two.txt": "images\\c.jpg\n",
        },
    ),
    "yolo with places inside": per_image(
        "images/{split}/test_site/{name}.jpg",
        "labels/{split}/test_site/{name}.txt",
        yolo_text,
        {"classes.txt": "car\nvan", "docker.yml": "{{ not YAML"},
    ),
    "yolo labelimg": per_image(
        "{split}/{name}.jpg", "{split}/{name}.txt", yolo_text, {"train/classes.txt": "car\nvan\n"}
    ),
    "yolo in annotations": per_image(
        "{split}_images/{name}.jpg",
        "annotations/{split}/{name}.txt",
        yolo_text,
        {"obj.names": "car\nvan"},
    ),
}
