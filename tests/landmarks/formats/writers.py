"""The same faces in every landmark format, written from the formats' descriptions and with none of the readers' code.

Each face has a dot on each point, and a box that is the tight one x1.1.
"""

import json
from dataclasses import dataclass

import cv2
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.data.support import backdrop, joined, save, write

WIDTH, HEIGHT = 150, 130
SPLITS = ("train", "train", "test", "test")
FIVE_POINTS = ["points: 5", "mirror: [[0, 1], [3, 4]]", "normaliser: [0, 1]"]


@dataclass
class Face:
    index: int
    count: int

    @property
    def split(self):
        return SPLITS[self.index]

    @property
    def name(self):
        return f"photo {self.index}é.png"

    @property
    def all_points(self):
        """The first two span the rest, so that every scheme has the same box."""
        low, high = np.array([30 + self.index, 25]), np.array([110, 95 + 2 * self.index])
        return np.array([low, high, *np.random.default_rng(self.index).uniform(low, high, (104, 2)).round(2)])

    @property
    def points(self):
        return self.all_points[: self.count]

    def box(self, scale=1.1):
        low, high = self.points[:2]
        return np.concatenate([(low + high) / 2 + side * (high - low) * scale / 2 for side in (-1, 1)])

    @property
    def xywh(self):
        return np.concatenate([self.box()[:2], self.box()[2:] - self.box()[:2]])

    @property
    def photo(self):
        image = backdrop(self.index, WIDTH, HEIGHT)
        for point in self.all_points:
            cv2.circle(image, point.round().astype(int).tolist(), 1, (255, 0, 0), -1)
        return image


def faces(count, split=None):
    return [Face(index, count) for index, own in enumerate(SPLITS) if split in (None, own)]


def ibug(root, count=68):
    for face, folder in zip(faces(count), ("afw", "afw", "helen/testset", "ibug"), strict=True):
        image = save(root / folder / face.name, face.photo)
        write(image.with_suffix(".pts"), ["version: 1", f"n_points:  {count}", "{", *map(joined, face.points + 1), "}"])
    return root


def wflw(root, count=98):
    flags = ["0 0 0 0 0 0", "0 1 0 0 0 0", "1 0 0 0 0 1", "0 0 0 1 0 1"]
    for face in faces(count):
        save(root / "WFLW_images/0--Parade" / face.name, face.photo)
    for split in ("train", "test"):
        write(
            root / f"WFLW_annotations/list_98pt_rect_attr_train_test/list_98pt_rect_attr_{split}.txt",
            [
                f"{joined(f.points)} {joined(f.box(1.1 / 1.2))} {flags[f.index]} 0--Parade/{f.name}"
                for f in faces(count, split)
            ],
        )
    for ending, own in {"": faces(count, "test"), "_largepose": faces(count)[2:3]}.items():
        lines = [f"{joined(face.points)} 0--Parade/{face.name}" for face in own]
        write(root / f"WFLW_annotations/list_98pt_test/list_98pt_test{ending}.txt", lines)
    return root


def cofw(root, count=29, grey=False):
    root.mkdir(parents=True, exist_ok=True)
    for split, ending in {"train": "Tr", "test": "T"}.items():
        own = faces(count, split)
        with h5py.File(root / f"COFW_{split}_color.mat", "w", userblock_size=512) as file:
            arrays = [face.photo[..., 0].T if grey else face.photo.transpose(2, 1, 0) for face in own]
            references = [file.create_dataset(f"#refs#/{n}", data=array).ref for n, array in enumerate(arrays)]
            file.create_dataset(f"Is{ending}", data=[references], dtype=h5py.ref_dtype)
            file[f"phis{ending}"] = np.transpose(
                [[*(f.points[:, 0] + 1), *(f.points[:, 1] + 1), *[0] * count] for f in own]
            )
            file[f"bboxes{ending}"] = np.transpose([face.xywh + np.array([1, 1, 0, 0]) for face in own])
    return root


def coco_file(path, own):
    images = [{"id": f.index, "file_name": f"all/{f.name}", "width": WIDTH, "height": HEIGHT} for f in own]
    annotations = [
        {
            "id": 7 + f.index,
            "image_id": f.index,
            "bbox": f.xywh.tolist(),
            "keypoints": [v for p in f.points.tolist() for v in (*p, 1)],
        }
        for f in own
    ]
    return write(path, [json.dumps({"images": images, "annotations": annotations})])


def coco(root, count):
    for face in faces(count):
        save(root / "images/all" / face.name, face.photo)
    for split in ("train", "test"):
        coco_file(root / f"annotations/face_landmarks_{split}.json", faces(count, split))
    return root


def dlib(root, count):
    for split in ("train", "test"):
        lines = ["<?xml version='1.0' encoding='UTF-8'?>", "<dataset><images>"]
        for face in faces(count, split):
            save(root / "faces" / face.name, face.photo)
            parts = sorted(f"<part name='{n}' x='{x}' y='{y}'/>" for n, (x, y) in enumerate(face.points))  # 1, 10, 2
            box = "<box left='{}' top='{}' width='{}' height='{}'>".format(*face.xywh)
            lines += [f"<image file='faces/{face.name}'>", box, *parts, "</box></image>"]
        write(root / f"{split}ing_with_face_landmarks.xml", [*lines, "</images></dataset>"])
    write(root / "training.xml", ["<dataset><images><image file='a.jpg'><box/></image></images></dataset>"])
    return root


def table(root, count, units="pixels", parquet=False):
    header = ["image", "split", *(f"{axis}{number}" for number in range(count) for axis in "xy")]
    rows = []
    for face in faces(count):
        save(root / "images" / face.name, face.photo)
        points = {"pixels-from-1": face.points + 1, "fractions": (face.points + 0.5) / [WIDTH, HEIGHT]}
        rows.append([face.name, face.split, *points.get(units, face.points).ravel().tolist()])
    if parquet:
        pq.write_table(pa.Table.from_pylist([dict(zip(header, row, strict=True)) for row in rows]), root / "a.parquet")
    else:
        write(root / "faces.csv", [",".join(map(str, row)) for row in (header, *rows)])
    if count == 5:
        write(root / "scheme.yaml", FIVE_POINTS)
    return root
