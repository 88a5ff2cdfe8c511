"""A user's function or PyTorch module, made ready to call on a batch of waveforms. PyTorch is never imported first."""

import copy
import inspect
import sys
import threading
from annotationlib import Format
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from evalkit.components import Array
from evalkit.errors import InputError

OFFERED = ("lengths", "sample_rate", "device", "checkpoint")
"""Parameters that are filled in by name."""
_ONE_AT_A_TIME = threading.RLock()  # for all encoders, since two may share a model


def is_module(item: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(item, torch.nn.Module)


def _signature(function: Any) -> inspect.Signature:
    """Its annotations stay text: they may name what is imported only for type checkers."""
    return inspect.signature(function, annotation_format=Format.STRING)


def parameters(item: Any) -> dict[str, inspect.Parameter]:
    try:
        found = _signature(item.forward if is_module(item) else item).parameters
    except ValueError:  # compiled code, such as TorchScript
        return {}
    return {name: each for name, each in found.items() if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}


def is_loader(item: Any) -> bool:
    """A class, or a function whose first parameter cannot be the waveforms."""
    if not inspect.isfunction(item):
        return inspect.isclass(item)
    first = next(iter(_signature(item).parameters.values()), None)
    return first is None or first.name in OFFERED or first.default is not first.empty


def own_parameters(item: Any) -> dict[str, inspect.Parameter]:
    """Those that the user may set."""
    after_waveforms = list(parameters(item).items())[0 if is_loader(item) else 1 :]
    return {name: each for name, each in after_waveforms if name not in OFFERED}


@dataclass(frozen=True)
class Encoder:
    function: Callable[..., Any]
    keywords: Mapping[str, Any] = field(default_factory=dict)
    """For each call."""

    @classmethod
    def load(cls, item: Any, arguments: Mapping[str, Any], given: Mapping[str, Any]) -> Encoder:
        """`given` has the sample rate, and the device and the checkpoint if the user chose them."""
        unused = given.keys() - parameters(item).keys()
        if is_loader(item):
            function = item(**arguments, **_taken(item, given))
            arguments = {}
            if not callable(function):
                raise InputError(f"it gave {type(function).__name__}, where a function or a PyTorch module is needed.")
            unused -= parameters(function).keys()
        elif is_module(item) and unused - {"sample_rate"}:
            function = copy.deepcopy(item)  # the user's own stays as it is
        else:
            function = item
        if is_module(function):
            if "checkpoint" in unused:
                _load_weights(function, given["checkpoint"])
            if "device" in given:
                _move(function, given["device"])
        elif ignored := sorted(unused - {"sample_rate"}):
            raise InputError(f"`{ignored[0]}` is set, but the encoder has no parameter of that name to receive it.")
        return cls(function, {**arguments, **_taken(function, given)})

    @property
    def takes_lengths(self) -> bool:
        return "lengths" in parameters(self.function)

    def weights_hash(self) -> str:
        """Of a module's parameters and buffers, however they were loaded. Empty for a function."""
        weights = self.function.state_dict() if is_module(self.function) else {}  # type: ignore[attr-defined]
        if not weights:
            return ""
        torch = sys.modules["torch"]
        state = xxhash.xxh3_128()
        for name, tensor in weights.items():
            if isinstance(tensor, torch.Tensor):
                plain = tensor.dequantize() if tensor.is_quantized else tensor
                state.update(name.encode())
                state.update(plain.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy())
        return state.hexdigest()

    def __call__(self, waveforms: Array, lengths: Array) -> Array:
        """(batch, size) from (batch, samples), padded with zeros beyond the lengths."""
        inputs = [waveforms, lengths]
        thread_safe = getattr(self.function, "thread_safe", False)
        with nullcontext() if thread_safe else _ONE_AT_A_TIME, self._inferring(restore=not thread_safe):
            if is_module(self.function):
                inputs = [_as_tensor(array, self.function) for array in inputs]
            named = {"lengths": inputs[1]} if self.takes_lengths else {}
            result = self.function(inputs[0], **named, **self.keywords)
        vectors = np.array(result.detach().float().cpu().numpy() if hasattr(result, "detach") else result)
        if vectors.ndim == 3 and vectors.shape[1] == 1:
            vectors = vectors[:, 0]
        if vectors.ndim != 2 or len(vectors) != len(waveforms) or vectors.shape[1] < 2:
            raise InputError(
                f"the encoder was given waveforms as (batch, samples) = {waveforms.shape}, and gave "
                f"{type(result).__name__} {vectors.shape}. It must give an array or tensor of (batch, size)."
            )
        return vectors

    @contextmanager
    def _inferring(self, restore: bool) -> Iterator[None]:
        """No gradients, no dropout. A module that is being trained gets its modes back."""
        torch = sys.modules.get("torch")
        modules = list(self.function.modules()) if is_module(self.function) else []  # type: ignore[attr-defined]
        training = [module for module in modules if module.training]
        if training:
            modules[0].eval()
        try:
            with torch.no_grad() if torch else nullcontext():
                yield
        finally:
            if restore:
                for module in training:
                    module.training = True


def _taken(item: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if name in parameters(item)}


def _load_weights(module: Any, path: Path) -> None:
    from safetensors.torch import load_file

    try:
        if path.suffix == ".safetensors":
            module.load_state_dict(load_file(path))
        else:
            module.load_state_dict(sys.modules["torch"].load(path, map_location="cpu", weights_only=True))
    except Exception as error:  # unpickling fails in many ways
        raise InputError(
            f"{path}: not a plain state dict of this module. To load it yourself, give the class a parameter "
            f"`checkpoint`. {' '.join(str(error).split())[:300]}"
        ) from None


def _move(module: Any, device: str) -> None:
    try:
        module.to(device)
    except (RuntimeError, AssertionError) as error:  # the second, from a build with no CUDA
        raise InputError(f"the device '{device}' cannot be used: {error}") from None


def _as_tensor(array: Array, module: Any) -> Any:
    tensor = sys.modules["torch"].from_numpy(array)
    held = next(module.parameters(), next(module.buffers(), tensor))
    return tensor.to(held.device)
