"""Gaze as (pitch, yaw) in radians, and as a vector: x right, y down, z away from the camera."""

import numpy as np

from facetasks.task import Floats

ROTATION_ONLY, SCALED = "rotation-only", "rotation-and-scaling"


def to_vector(angles: Floats) -> Floats:
    pitch, yaw = np.moveaxis(np.asarray(angles, np.float64), -1, 0)
    return -np.stack([np.cos(pitch) * np.sin(yaw), np.sin(pitch), np.cos(pitch) * np.cos(yaw)], axis=-1)


def to_angles(vector: Floats) -> Floats:
    """The inverse of `to_vector`, for a vector of any length."""
    x, y, z = np.moveaxis(np.asarray(vector, np.float64), -1, 0)
    return np.stack([np.arctan2(-y, np.hypot(x, z)), np.arctan2(-x, -z)], axis=-1)


def rotation_matrix(axis_angle: Floats) -> Floats:
    import cv2

    return np.asarray(cv2.Rodrigues(np.asarray(axis_angle, np.float64))[0], np.float64)


def degrees_between(first: Floats, second: Floats) -> Floats:
    """The angle between vectors. Unlike arccos, this is exact near 0."""
    across = np.linalg.norm(np.cross(first, second), axis=-1)
    return np.degrees(np.arctan2(across, np.sum(first * second, axis=-1)))


def angular_error(predicted: Floats, truth: Floats) -> Floats:
    return degrees_between(to_vector(predicted), to_vector(truth))
