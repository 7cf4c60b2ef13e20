"""What a user would run without this project. Each peer has our preprocessing and encoder, and the authors' vocoder."""

from functools import cache

import numpy as np
import onnxruntime
import torch

from benchmarks import subjects
from emg2speech import Recording
from emg2speech.conditioning import model_input
from emg2speech_engines import openvino_runtime
from emg2speech_engines.graph import usable_cores
from emg2speech_export.models.flat import SinglePass
from emg2speech_export.tracing import trace

PYTORCH, ONNX_RUNTIME = "PyTorch", "ONNX Runtime"


def peers(family):
    """Functions from raw EMG to samples. The first is the fp32 reference."""
    checkpoint, vocoder, bf16 = subjects.full_size(family), subjects.upstream_v1(), openvino_runtime.has_bf16()
    encoder = SinglePass(checkpoint.encoder)
    graphs = trace(encoder, (8, 8)), _exported_vocoder()
    # The compiler would unroll Mamba's loop over time, anew for each length.
    compiled = encoder if checkpoint.encoder.config.mamba else torch.compile(encoder, dynamic=True)
    networks = {
        PYTORCH: _in_torch(encoder, vocoder, bf16=False),
        **({"PyTorch bf16": _in_torch(encoder, vocoder, bf16=True)} if bf16 else {}),
        "torch.compile": _in_torch(compiled, _compiled_vocoder(), bf16=bf16),
        ONNX_RUNTIME: _in_graphs(*map(_on_onnx_runtime, graphs)),
        "OpenVINO": _in_graphs(*map(_on_openvino, graphs)),
    }

    def frames(emg):
        return model_input(Recording(emg), checkpoint.input, checkpoint.preprocessing, model=family)[None]

    return {name: lambda emg, run=run: run(frames(emg)).ravel() for name, run in networks.items()}


@cache
def _compiled_vocoder():
    torch._inductor.config.freezing = True  # As PyTorch advises for inference on a CPU.
    return torch.compile(subjects.upstream_v1(), dynamic=True)


@cache
def _exported_vocoder():
    example, free = (torch.zeros(1, 80, 50),), ({2: "time"},)
    program = torch.onnx.export(
        subjects.upstream_v1(), example, input_names=["mel"], dynamic_shapes=free, verbose=False
    )
    return program.model_proto


def _in_torch(encoder, vocoder, *, bf16):
    @torch.no_grad()
    def run(frames):
        with torch.autocast("cpu", enabled=bf16):
            return vocoder(encoder(torch.from_numpy(frames))[0].float().mT.contiguous()).float().numpy()

    return run


def _in_graphs(encoder, vocoder):
    def run(frames):
        log_mel = encoder({"input": frames, "mask": np.ones(frames.shape[:2], np.float32)})
        return vocoder({"mel": log_mel.mT.copy()})

    return run


def _on_onnx_runtime(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = usable_cores()
    # Otherwise one session's idle threads would slow whatever runs next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda inputs: session.run(None, inputs)[0]


def _on_openvino(model):
    """It takes bf16 by itself where the processor has it."""
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": usable_cores()}
    compiled = openvino_runtime.core().compile_model(openvino_runtime.read(model), "CPU", settings)
    return lambda inputs: compiled(inputs)[0]
