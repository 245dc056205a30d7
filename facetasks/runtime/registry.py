"""How MLflow loads a registered MODEL, so that nothing is pickled."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from facetasks.inference.model import Model


class _Pyfunc:
    def __init__(self, model: "Model") -> None:
        self.model = model

    def predict(self, model_input: Any, params: Any = None) -> Any:
        return self.model.predict_crops(model_input)


def _load_pyfunc(path: str) -> _Pyfunc:
    """MLflow calls this by its name, and registered models name this module: neither may move.

    It passes no options, so only FACETASKS_ALLOW_CODE can allow code that was not named on this machine.
    """
    from facetasks.inference.model import Model
    from facetasks.training.saved_model import load_model

    return _Pyfunc(Model(load_model(path)))
