"""The same faces in every gaze format, written from the formats' descriptions and with none of the readers' code."""

from dataclasses import dataclass

import cv2
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.io import savemat
from scipy.spatial.transform import Rotation

from tests.data.support import backdrop, joined, save, write

PEOPLE, EACH = 2, 3
INTRINSICS = np.array([[700.0, 0, 315], [0, 705, 236], [0, 0, 1]])


@dataclass
class Face:
    person: int
    index: int
    pitch: float
    yaw: float
    head: Rotation
    centre: np.ndarray

    @property
    def vector(self):
        pitch, yaw = self.pitch, self.yaw
        return np.array([-np.cos(pitch) * np.sin(yaw), -np.sin(pitch), -np.cos(pitch) * np.cos(yaw)])

    @property
    def picture(self):
        image = backdrop(10 * self.person + self.index, 224, 224)
        cv2.ellipse(image, (112, 120), (70, 90), 0, 0, 360, (230, 170, 120), -1)
        for eye in ((82, 100), (142, 100)):
            cv2.circle(image, eye, 20, (255, 255, 255), -1)
            cv2.circle(image, (eye + 25 * self.vector[:2]).astype(int).tolist(), 9, (20, 40, 120), -1)
        return cv2.GaussianBlur(image, (0, 0), 2)

    @property
    def axes(self):
        z = self.centre / np.linalg.norm(self.centre)
        y = np.cross(z, self.head.as_matrix()[:, 0])
        y /= np.linalg.norm(y)
        return np.array([np.cross(y, z), y, z])

    @property
    def scale(self):
        return 600 / np.linalg.norm(self.centre)

    @property
    def scaled_angles(self):
        x, y, z = self.vector * [1, 1, self.scale]
        return np.array([np.arcsin(-y / np.linalg.norm([x, y, z])), np.arctan2(-x, -z)])

    @property
    def target(self):
        return self.centre + 450 * self.axes.T @ self.vector

    @property
    def photo(self):
        """What the real camera saw."""
        virtual = np.array([[960, 0, 112], [0, 960, 112], [0, 0, 1]])
        warp = virtual @ np.diag([1, 1, self.scale]) @ self.axes @ np.linalg.inv(INTRINSICS)
        flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
        return cv2.warpPerspective(self.picture, warp, (640, 480), flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _face(person, index):
    rng = np.random.default_rng([person, index])
    pitch, yaw = rng.uniform(0.1, 0.2), rng.uniform(0.25, 0.45) * (-1) ** index
    head, centre = Rotation.from_rotvec(rng.uniform(-0.3, 0.3, 3)), rng.uniform([-50, -30, 430], [50, 30, 520])
    return Face(person, index, pitch, yaw, head, centre)


BY_PERSON = {person: [_face(person, index) for index in range(EACH)] for person in range(1, PEOPLE + 1)}
FACES = [face for faces in BY_PERSON.values() for face in faces]
GAZES = np.array([[face.pitch, face.yaw] for face in FACES])
HEADERS = {
    "mpii": "Face Left Right Origin WhichEye 3DGaze 3DHead 2DGaze 2DHead Rmat Smat GazeOrigin",
    "eyediap": "Face Left Right metapath 3DGaze 3DHead 2DGaze 2DHead Rvec Svec GazeOrigin",
    "pnp": "face gaze2d head2d origin gaze3d head3d",
    "pnp-revised": "face gaze2d head2d origin gaze3d head3d Face Left Right metapath 3DGaze 3DHead 2DGaze 2DHead",
}


def gazehub_line(root, face, flavour):
    name = f"p{face.person}/face/{face.index}.png"
    save(root / "Image" / name, face.picture)
    flat, solid, session = f"{face.yaw},{face.pitch}", joined(face.vector, ","), f"{face.person}_A_DS_S_1"
    ending = f"{solid} 0,0,0 {flat} 0,0 0,0,0 1,1,{face.scale} 0,0,600"
    return {
        "mpii": f"{name} l.jpg r.jpg day01/000{face.index}.jpg left {ending}",
        "eyediap": f"{name} l.jpg r.jpg {session} {ending}",
    }.get(flavour, f"{name} {flat} 0,0 {session} {solid} 0,0,0")


def gazehub(root, flavour="mpii"):
    for person, faces in BY_PERSON.items():
        write(root / f"Label/p{person}.label", [HEADERS[flavour], *(gazehub_line(root, f, flavour) for f in faces)])
    return root


def gazehub_clusters(root):
    write(
        root / "ClusterLabel/Cluster0.label", [HEADERS["eyediap"], *(gazehub_line(root, f, "eyediap") for f in FACES)]
    )
    return root


def raw_mpii(root):
    for person, faces in BY_PERSON.items():
        folder, lines = root / f"p{person:02}", []
        for face in faces:
            save(folder / (name := f"day01/{face.index:04}.png"), face.photo)
            pose = joined([face.head.as_rotvec(), face.centre + 9, face.centre, face.target])
            lines.append(f"{name} 476 758 {joined(range(12))} {pose} left")
        write(folder / f"p{person:02}.txt", lines)
        (folder / "Calibration").mkdir()
        savemat(folder / "Calibration/Camera.mat", {"cameraMatrix": INTRINSICS, "distCoeffs": np.zeros((1, 5))})
    return root


def _large_bgr(face):
    return cv2.resize(face.picture, (448, 448))[..., ::-1]


def _hdf5(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return h5py.File(path, "w", userblock_size=512 if path.suffix == ".mat" else 0)


def normalised_mat(root):
    for person, faces in BY_PERSON.items():
        with _hdf5(root / f"MPIIFaceGaze_normalizad/p{person:02}.mat") as file:
            file["Data/data"] = np.array([_large_bgr(face).transpose(2, 0, 1) for face in faces], np.float32)
            file["Data/label"] = [[face.pitch, face.yaw, *range(14)] for face in faces]
    return root / "MPIIFaceGaze_normalizad"


def pytorch_mpiigaze(root):
    with _hdf5(root / "MPIIFaceGaze.h5") as file:
        for face in FACES:
            for kind, value in {"image": _large_bgr(face), "gaze": [face.pitch, face.yaw], "pose": [0, 0]}.items():
                file[f"p{face.person:02}/{kind}/{face.index:04}"] = value
    with _hdf5(root / "MPIIGaze.h5") as file:
        file["p00/image"], file["p00/gaze"] = np.zeros((2, 36, 60), np.uint8), np.zeros((2, 2))
    return root


def xgaze(root):
    for person, faces in BY_PERSON.items():
        with _hdf5(root / f"train/subject{person:04}.h5") as file:
            file["face_patch"] = [face.picture[..., ::-1] for face in faces]
            file["face_gaze"] = [[face.pitch, face.yaw] for face in faces]
            file["face_head_pose"] = np.zeros((EACH, 2))
    with _hdf5(root / "test/subject0009.h5") as file:
        file["face_patch"] = np.zeros((4, 224, 224, 3), np.uint8)
    return root


def eyediap(root):
    """The faces are frames 0, 15 and 30. The frames between are black, and have the labels of no face."""
    rotation, position = Rotation.from_rotvec([3.0, 0.2, -0.1]).as_matrix(), np.array([0.02, -0.05, 1.0])

    def in_world(point):
        return rotation @ point / 1000 + position

    for person, faces in BY_PERSON.items():
        folder = root / f"Data/{person}_A_DS_S"
        rows = [joined(row, ";") for row in (*INTRINSICS, *rotation, *position)]
        write(
            folder / "rgb_vga_calibration.txt",
            ["[resolution]", "640;480", "[intrinsics]", *rows[:3], "[R]", *rows[3:6], "[T]", *rows[6:]],
        )
        video = cv2.VideoWriter(str(folder / "rgb_vga.mov"), cv2.VideoWriter.fourcc(*"mp4v"), 30, (640, 480))
        tracks = {name: ["Frame;values"] for name in ("head_pose", "eye_tracking", "screen_coordinates")}
        for frame in range(15 * (EACH - 1) + 1):
            face, is_face = faces[frame // 15], frame % 15 == 0
            video.write(face.photo[..., ::-1].copy() if is_face else np.zeros((480, 640, 3), np.uint8))
            eyes = [in_world(face.centre + np.array([side, -20, -10])) for side in (-30, 30)]
            head = [*(rotation @ face.head.as_matrix()), in_world(face.centre + np.array([0, 20, 10]))]
            tracks["head_pose"].append(f"{frame};{joined(head, ';')}")
            tracks["eye_tracking"].append(f"{frame};{joined(range(12), ';')};{joined(eyes, ';')}")
            tracks["screen_coordinates"].append(f"{frame};5;5;{joined(face.target / 1000 + (not is_face), ';')}")
        video.release()
        for name, lines in tracks.items():
            write(folder / f"{name}.txt", lines)
    write(root / "Data/12_B_FT_S/head_pose.txt", ["Frame;values"])
    (root / "Metadata").mkdir()
    return root


def _table_rows(root):
    for face in FACES:
        save(root / (name := f"my photos/Zoë {face.person}-{face.index}.png"), face.picture)
        yield name, f"p{face.person}", face.pitch, face.yaw


def csv_in_degrees(root):
    rows = [f"{name},{person},{np.degrees(yaw)},{np.degrees(pitch)}" for name, person, pitch, yaw in _table_rows(root)]
    write(root / "labels.csv", ["image,person,yaw_deg,pitch_deg", *rows])
    return root


def parquet_in_radians(root):
    columns = dict(zip(("image", "person", "pitch_rad", "yaw_rad"), zip(*_table_rows(root), strict=True), strict=True))
    pq.write_table(pa.table(columns), root / "labels.parquet")
    return root
