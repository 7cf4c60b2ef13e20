"""The centres in a scikit-learn k-means that joblib saved, as textlesslib's are. Neither library is needed or run."""

import math
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from emg2speech.arrays import Float32
from emg2speech_export.checkpoints.own import CtcCheckpoint
from emg2speech_export.checkpoints.pickles import Unpickler
from emg2speech_export.errors import CheckpointError

FROM_FILE = "centres_from_file"  # Among a checkpoint's extras.


class _Object:
    """Stands in for the estimator and its random state. It keeps their attributes, and does nothing."""

    attributes: Any = None

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        self.attributes = state


class _Wrapper(_Object):
    """joblib pickles a description of an array, and writes the array's bytes right after it."""


_STAND_INS = {
    **{
        f"sklearn.cluster.{at}.{name}": _Object
        for at in ("_kmeans", "k_means_")
        for name in ("KMeans", "MiniBatchKMeans")
    },
    **{f"numpy.random._pickle.__{name}_ctor": _Object for name in ("randomstate", "bit_generator")},
    "numpy.random._mt19937.MT19937": _Object,
    "joblib.numpy_pickle.NumpyArrayWrapper": _Wrapper,
}


class _JoblibUnpickler(Unpickler):
    def _build(self: Any) -> None:
        Unpickler.dispatch[pickle.BUILD[0]](self)
        if isinstance(self.stack[-1], _Wrapper):
            self.stack[-1] = self._array(self.stack[-1].attributes)

    def _array(self, about: dict[str, Any]) -> Any:
        if about.get("numpy_array_alignment_bytes"):
            self.file.read(self.file.read(1)[0])
        content = self.file.read(math.prod(about["shape"]) * about["dtype"].itemsize)
        return np.frombuffer(content, about["dtype"]).reshape(about["shape"], order=about["order"])

    dispatch = Unpickler.dispatch | {pickle.BUILD[0]: _build}


def read_centres(path: Path) -> Float32:
    """(clusters, features)"""
    try:
        with path.open("rb") as file:
            centres = np.array(_JoblibUnpickler(file, _STAND_INS).load().attributes["cluster_centers_"], np.float32)
        if centres.ndim != 2 or len(centres) < 2 or not np.isfinite(centres).all():
            raise ValueError("its centres are not a table of finite numbers")
    except OSError as error:
        raise CheckpointError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # A damaged pickle fails in many ways.
        raise CheckpointError(f"{path} is not a fitted k-means that joblib saved uncompressed: {error}.") from error
    return centres


def has_published_units(checkpoint: CtcCheckpoint) -> bool:
    """Whether it learned units that came with its corpus or from a k-means file, and not clusters of its own."""
    return not checkpoint.clusters or FROM_FILE in checkpoint.extras
