import numpy as np
import onnx

from emg2speech_engines.files import save_sharing_weights
from emg2speech_engines.onnx_runtime import CpuGraph


def test_a_long_list_of_sizes_stays_readable(tmp_path):
    """HiFi-GAN V1's state splits into two hundred parts."""
    parts = ", ".join(f"part{index}" for index in range(200))
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : 20]> g (float[200] x) => (float[1] part7) {{ {parts} = Split (x, n) }}'
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(200, np.int64), "n"))
    save_sharing_weights({"split.onnx": model}, tmp_path, "weights")
    assert CpuGraph(tmp_path / "split.onnx", threads=1).run({"x": np.arange(200, dtype=np.float32)})["part7"] == [7]
