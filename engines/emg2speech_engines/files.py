"""Save several graphs over one file of weights."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import onnx
from onnx.external_data_helper import set_external_data

_SMALLEST_EXTERNAL_BYTES = 1024
_ALIGNMENT = 64


def save_sharing_weights(models: Mapping[str, onnx.ModelProto], folder: Path, weights_file: str) -> None:
    """Equal tensors are stored once. It takes the weights out of `models`."""
    offsets: dict[bytes, int] = {}
    with (folder / weights_file).open("wb") as weights:
        for name, model in models.items():
            for tensor in model.graph.initializer:
                data = tensor.raw_data
                # Shape inference must be able to read sizes and other small constants.
                if tensor.data_type == onnx.TensorProto.INT64 or len(data) < _SMALLEST_EXTERNAL_BYTES:
                    continue
                digest = hashlib.sha256(data).digest()
                if digest not in offsets:
                    weights.write(bytes(-weights.tell() % _ALIGNMENT))
                    offsets[digest] = weights.tell()
                    weights.write(data)
                set_external_data(tensor, weights_file, offsets[digest], len(data))
                tensor.ClearField("raw_data")
            (folder / name).write_bytes(model.SerializeToString())
