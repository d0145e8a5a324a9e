"""Reading a SetFit head, which is a joblib pickle, without running code from it.

The file may name only the classes below. It is not given to joblib, some of whose versions read an array of objects
with an unrestricted `pickle.load`.
"""

import io
import math
import pickle
from collections import OrderedDict
from pathlib import Path
from typing import IO, Any, ClassVar

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier, _ConstantPredictor
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.preprocessing import LabelBinarizer

from llm_explainer.core.errors import ClassifierError, first_line


class SetFitHead(torch.nn.Module):
    """Holds the weights and settings of setfit's class of this name, so that setfit itself is not needed."""


class _StoredArray:
    """joblib's note of an array, whose bytes follow it in the file."""

    shape: tuple[int, ...]
    order: Any
    dtype: np.dtype[Any]


def _dtype(code: str, *_flags: bool) -> np.dtype[Any]:
    if (dtype := np.dtype(code)).kind not in "biufUSO":
        raise pickle.UnpicklingError(f"it holds an array of {dtype}")
    return dtype


_OF_SKLEARN = (
    *(LogisticRegression, OneVsRestClassifier, MultiOutputClassifier, ClassifierChain),
    *(LabelBinarizer, _ConstantPredictor),
)
# numpy's and torch's own ways of rebuilding would take raw memory for objects, or unpickle again without limits.
_ALLOWED: dict[str, Any] = {
    **{f"{kind.__module__}.{kind.__name__}": kind for kind in (*_OF_SKLEARN, OrderedDict, set, torch.nn.Linear)},
    "setfit.modeling.SetFitHead": SetFitHead,
    "joblib.numpy_pickle.NumpyArrayWrapper": _StoredArray,
    "numpy.dtype": _dtype,
    "numpy.ndarray": None,
    "numpy._core.multiarray._reconstruct": lambda *_: np.empty(0),
    "numpy._core.multiarray.scalar": lambda dtype, data: np.frombuffer(data, dtype)[0],
    "torch.device": str,
    "torch._utils._rebuild_parameter": torch._utils._rebuild_parameter,
    "torch._utils._rebuild_tensor_v2": torch._utils._rebuild_tensor_v2,
    "torch.storage._load_from_bytes": lambda data: torch.load(io.BytesIO(data), "cpu", weights_only=True),
}
_USUAL_STEPS: dict[int, Any] = pickle._Unpickler.dispatch
_HAVE_STATE = (*_OF_SKLEARN, OrderedDict, torch.nn.Linear, SetFitHead, _StoredArray, np.ndarray)


class _Reader(pickle._Unpickler):
    """Python's unpickler, since the one in C cannot stop to read the bytes of an array."""

    dispatch: ClassVar[dict[int, Any]] = dict(_USUAL_STEPS)
    stack: list[Any]

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._file = file

    def find_class(self, module: str, name: str) -> Any:
        if (key := f"{module.replace('numpy.core.', 'numpy._core.')}.{name}") not in _ALLOWED:
            raise pickle.UnpicklingError(f"it names {key}, which is no part of a usual SetFit head")
        return _ALLOWED[key]

    def _build(self) -> None:
        target = self.stack[-2]
        if isinstance(target, np.dtype):  # its code says all but the order of bytes, and its state could lie
            if self.stack.pop()[1] == ">":
                raise pickle.UnpicklingError("it was saved on a big-endian machine")
            return
        if type(target) not in _HAVE_STATE:
            raise pickle.UnpicklingError(f"it would change a {type(target).__name__}")
        _USUAL_STEPS[pickle.BUILD[0]](self)
        if isinstance(target, _StoredArray):
            self.stack[-1] = self._array(target)

    def _array(self, stored: _StoredArray) -> Any:
        if stored.dtype.hasobject:
            return _Reader(self._file).load()
        if getattr(stored, "numpy_array_alignment_bytes", None) is not None:
            self._file.read(self._file.read(1)[0])
        data = self._file.read(math.prod(stored.shape) * stored.dtype.itemsize)
        return np.frombuffer(data, stored.dtype).reshape(stored.shape, order=stored.order).copy()

    dispatch[pickle.BUILD[0]] = _build


def read_head(name: str, path: Path) -> Any:
    try:
        head = _Reader(io.BytesIO(path.read_bytes())).load()
        if not isinstance(head, SetFitHead) and not hasattr(head, "predict_proba"):
            raise pickle.UnpicklingError(f"it holds a {type(head).__name__}, which is no classifier")
    except Exception as error:  # a damaged pickle can raise anything
        raise ClassifierError(
            f"the head of {name} is a pickle that cannot be read safely: {first_line(error)}; if you trust it, "
            "load it with SetFitModel.from_pretrained and pass that object, in Python or as --model module:name"
        ) from error
    return head
