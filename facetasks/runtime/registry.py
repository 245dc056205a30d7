"""How MLflow loads a registered MODEL, so that nothing is pickled."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from facetasks.inference.model import Model

INPUT, OUTPUT = "crops", "answers"  # as in the ONNX graph


class _Pyfunc:
    def __init__(self, model: "Model") -> None:
        self.model = model

    def predict(self, model_input: Any, params: Any = None) -> Any:
        """MLflow passes a named input in a dict. Models of releases before 0.9.0 name none."""
        return self.model.predict_crops(model_input[INPUT] if isinstance(model_input, dict) else model_input)


def _load_pyfunc(path: str) -> _Pyfunc:
    """MLflow calls this by its name, and registered models name this module: neither may move.

    It passes no options, so only FACETASKS_ALLOW_CODE can allow code that was not named on this machine.
    """
    from facetasks.inference.model import Model
    from facetasks.training.saved_model import load_model

    return _Pyfunc(Model(load_model(path)))
