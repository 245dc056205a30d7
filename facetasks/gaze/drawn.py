"""Drawn faces for the demo: people differ in look and in eye offset, and their irises follow the gaze."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from facetasks.data.store import Labels, finish_store, image_hash, write_images
from facetasks.gaze.geometry import ROTATION_ONLY, to_vector
from facetasks.task import Floats

NAME = "drawn-faces"
VERSION = 2  # raise it when the drawing changes: it names the cached store
PEOPLE, FACES_EACH, SIZE = 6, 192, 56
CANVAS = 4 * SIZE  # drawn large and shrunk, so that an iris can move by less than a pixel
MAX_PITCH, MAX_YAW = 0.3, 0.45
IRIS_TRAVEL = 0.14  # of the image's side, for a unit of the gaze vector


@dataclass(frozen=True)
class Person:
    """What stays the same across one drawn person's faces."""

    skin: Floats
    hair: Floats
    iris: Floats
    face_width: float
    eye_spacing: float
    eye_offset: Floats  # pitch and yaw between where the eye points and where it looks

    @classmethod
    def draw_from(cls, rng: np.random.Generator) -> "Person":
        return cls(
            skin=np.array([240, 195, 165]) * rng.uniform(0.6, 1) + rng.normal(0, 5, 3),
            hair=np.array([130, 95, 60]) * rng.uniform(0.2, 1.3),
            iris=rng.uniform(20, 90, 3),
            face_width=rng.uniform(0.41, 0.47),
            eye_spacing=rng.uniform(0.19, 0.21),
            eye_offset=rng.normal(0, 0.025, 2),
        )


def draw_face(person: Person, gaze: Floats, rng: np.random.Generator) -> NDArray[np.uint8]:
    image = np.full((CANVAS, CANVAS, 3), rng.uniform(60, 200, 3), np.uint8)
    centre = 0.5 + rng.normal(0, 0.01, 2)

    def ellipse(on: NDArray[np.uint8], at: Floats, radii: tuple[float, float], colour: Floats) -> None:
        middle, axes = (np.round(np.array(v) * CANVAS * 16).astype(int).tolist() for v in (centre + at, radii))
        cv2.ellipse(on, middle, axes, 0, 0, 360, colour.tolist(), -1, cv2.LINE_AA, 4)

    ellipse(image, np.array([0, -0.1]), (person.face_width + 0.04, 0.45), person.hair)
    ellipse(image, np.array([0, 0.06]), (person.face_width, 0.45), person.skin)
    ellipse(image, np.array([0, 0.14]), (0.045, 0.07), person.skin * 0.85)
    ellipse(image, np.array([0, 0.32]), (0.14, rng.uniform(0.02, 0.05)), person.skin * [0.8, 0.45, 0.45])
    look = to_vector(gaze + person.eye_offset)[:2] * IRIS_TRAVEL
    eyeballs, lids = np.full_like(image, 245), np.zeros_like(image)
    for side in (-1, 1):
        eye = np.array([side * person.eye_spacing, -0.07])
        ellipse(image, eye - [0, 0.16], (0.13, 0.02), person.hair)
        ellipse(lids, eye, (0.145, 0.1), np.full(3, 255))
        ellipse(eyeballs, eye + look, (0.06, 0.06), person.iris)
        ellipse(eyeballs, eye + look, (0.025, 0.025), np.zeros(3))
    image = cv2.copyTo(eyeballs, lids // 128, image)  # type: ignore[assignment]
    small = cv2.resize(image, (SIZE, SIZE), interpolation=cv2.INTER_AREA)
    return np.clip(small * rng.uniform(0.8, 1.1) + rng.normal(0, 3, small.shape), 0, 255).astype(np.uint8)


def write_drawn_store(folder: Path) -> None:
    rng = np.random.default_rng(0)
    people = [Person.draw_from(rng) for _ in range(PEOPLE)]
    gazes = rng.uniform(-1, 1, (PEOPLE, FACES_EACH, 2)) * [MAX_PITCH, MAX_YAW]
    faces = [np.stack([draw_face(p, gaze, rng) for gaze in own]) for p, own in zip(people, gazes, strict=True)]
    group = np.repeat([f"p{index + 1}" for index in range(PEOPLE)], FACES_EACH)
    labels = Labels(
        name=np.array([f"{person}/{row % FACES_EACH}" for row, person in enumerate(group)]),
        group=group,
        split=np.full(len(group), "train"),
        subset=np.full(len(group), ""),
        label=gazes.reshape(-1, 2),
        box=np.tile(np.array([0, 0, SIZE, SIZE]) - 0.5, (len(group), 1)),
        image_hash=np.array([image_hash(face.tobytes()) for own in faces for face in own], np.int64),
    )
    finish_store(
        folder,
        labels,
        write_images(folder, faces, SIZE),
        task="gaze",
        format=NAME,
        convention=ROTATION_ONLY,
        crop_rule="the whole drawn face",
        size=SIZE,
        side=SIZE,
        synthetic=True,
    )
