"""A model as one ONNX graph, from uint8 crops to degrees or pixels."""

import copy
import logging
import warnings

import numpy as np
import torch
from torch import Tensor, nn

from facetasks.data.crop import whole_box
from facetasks.errors import UserError
from facetasks.inference.predict import as_labels
from facetasks.network import predictions
from facetasks.task import Floats
from facetasks.training.saved_model import SavedModel

INPUT, OUTPUT = "crops", "answers"


def crop_answers(model: SavedModel, predictions: Floats, width: int, height: int) -> Floats:
    """Predictions in the user's units, for crops that are their own boxes."""
    boxes = np.tile(whole_box(width, height), (len(predictions), 1))
    return model.task.answers(as_labels(model, predictions, boxes)).astype(np.float32)


class _Graph(nn.Module):
    scale: Tensor
    offset: Tensor

    def __init__(self, model: SavedModel) -> None:
        super().__init__()
        self.network = copy.deepcopy(model.network).cpu()
        self.flip_test = model.recipe.model.flip_test
        # The task's own conversion scales and shifts each value, so two probes of it give the graph's.
        size, shape = model.recipe.model.image_size, model.constant.shape
        zero, one, check = (crop_answers(model, np.full((1, *shape), value), size, size) for value in (0.0, 1.0, 0.3))
        if not np.allclose(check, zero + 0.3 * (one - zero), atol=1e-3):
            raise UserError("Only a task whose `answers` scale and shift its predictions can be exported.")
        self.register_buffer("scale", torch.tensor(one - zero))
        self.register_buffer("offset", torch.tensor(zero))

    def forward(self, crops: Tensor) -> Tensor:
        images = crops.permute(0, 3, 1, 2).float() / 255
        return predictions(self.network, images, self.flip_test) * self.scale + self.offset


def to_onnx(model: SavedModel) -> bytes:
    size = model.recipe.model.image_size
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Graph(model).eval(),
            (torch.zeros(2, size, size, 3, dtype=torch.uint8),),
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_shapes={"crops": {0: "batch"}},
            verbose=False,
        )
    assert program is not None
    program.model.metadata_props.update(task=model.task.name, labels=model.data.convention, crop=model.data.crop_rule)
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    return program.model_proto.SerializeToString()
