"""Build a network without drawing the random weights that saved ones are about to replace."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

DRAWS = {Tensor.uniform_, Tensor.normal_, Tensor.erfinv_, nn.init.uniform_, nn.init.normal_, nn.init.kaiming_uniform_}


class NoRandomWeights(TorchFunctionMode):
    """Within it, a parameter gets zeros instead. The meta device would also lose the buffers that are not saved."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in DRAWS and isinstance(target := args[0] if args else kwargs["tensor"], nn.Parameter):
            target.detach().zero_()
            return target
        return func(*args, **kwargs)
