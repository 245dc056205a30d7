"""Small datasets of drawn faces, written as their formats' descriptions say."""

import cv2
import numpy as np

from facetasks.gaze.drawn import Person, draw_face


def write_gazehub(root, people, faces, seed=0):
    rng = np.random.default_rng(seed)
    (root / "Label").mkdir(parents=True)
    for name in (f"p{index}" for index in range(1, people + 1)):
        person = Person.draw_from(rng)
        (root / "Image" / name / "face").mkdir(parents=True)
        lines = ["Face 2DGaze"]
        for number in range(faces):
            pitch, yaw = gaze = rng.uniform(-0.35, 0.35, 2)
            cv2.imwrite(str(root / f"Image/{name}/face/{number}.jpg"), draw_face(person, gaze, rng)[..., ::-1])
            lines.append(f"{name}/face/{number}.jpg {yaw},{pitch}")
        (root / "Label" / f"{name}.label").write_text("\n".join(lines) + "\n")
    return root


def face_points():
    """68 points in iBUG's order, symmetric about x = 0 and about 2 across."""

    def ring(x, y, width, height, count):  # from the left end, over the top
        angle = np.arange(count) * 2 * np.pi / count
        return np.column_stack([x - width * np.cos(angle), y - height * np.sin(angle)])

    def line(start, end, count):
        return np.linspace(start, end, count)

    jaw = np.linspace(0, np.pi, 17)
    return np.vstack(
        [
            np.column_stack([-np.cos(jaw), 1.3 * np.sin(jaw) - 0.3]),
            line((-0.8, -0.6), (-0.2, -0.7), 5),
            line((0.2, -0.7), (0.8, -0.6), 5),
            line((0, -0.4), (0, 0.05), 4),
            line((-0.2, 0.2), (0.2, 0.2), 5),
            ring(-0.45, -0.35, 0.2, 0.09, 6),
            ring(0.45, -0.35, 0.2, 0.09, 6),
            ring(0, 0.55, 0.4, 0.17, 12),
            ring(0, 0.55, 0.28, 0.07, 8),
        ]
    )


def write_300w(root, train, test, seed=0):
    rng = np.random.default_rng(seed)
    for folder, count in (("lfpw/trainset", train), ("lfpw/testset", test)):
        (root / folder).mkdir(parents=True)
        for number in range(count):
            turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(-20, 20), 1)[:, :2]
            points = face_points() * rng.uniform(28, 40, 2) @ turn + rng.uniform(70, 90, 2)
            # A random background keeps any two faces from looking like twins.
            image = cv2.resize(rng.integers(160, size=(40, 40, 3), dtype=np.uint8), (160, 160))
            for part in np.split(points, [17, 22, 27, 31, 36, 42, 48, 60]):
                cv2.polylines(image, [np.round(part * 16).astype(np.int32)], False, (255, 255, 255), 1, cv2.LINE_AA, 4)
            stem = root / folder / f"image_{number:04}"
            cv2.imwrite(f"{stem}.png", image)
            lines = "".join(f"{x + 1:.3f} {y + 1:.3f}\n" for x, y in points)
            stem.with_suffix(".pts").write_text(f"version: 1\nn_points:  68\n{{\n{lines}}}\n")
    return root
