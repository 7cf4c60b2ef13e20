"""The PyTorch engine's CUDA path, and the operators' choices there, with the CPU standing in for the GPU."""

import sys
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import emg2speech_export
from emg2speech.tolerances import compare
from emg2speech_export.models.layers import operators
from emg2speech_export.torch_graph import in_half_precision
from tests.engines.definitions import scan_case, scan_definition
from tests.support import ROOT, small_checkpoint, small_encoder

STORED = ROOT / "tests" / "stored"


class Replayable(TorchDispatchMode):
    """Like a CUDA graph, it repeats the captured operations on the same memory, and cannot wait for a value."""

    replays = 0

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        assert "_local_scalar_dense" not in str(function)
        result = function(*arguments, **options or {})
        self.calls.append((function, arguments, options or {}, result))
        return result

    def replay(self):
        Replayable.replays += 1
        for function, arguments, options, result in self.calls:
            for old, new in zip(tree_leaves(result), tree_leaves(function(*arguments, **options)), strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


@pytest.fixture
def cuda(monkeypatch):
    @contextmanager
    def capturing(graph, capture_error_mode):
        with graph:
            yield

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Replayable)
    monkeypatch.setattr(torch.cuda, "graph", capturing)
    monkeypatch.setattr(torch.Tensor, "cuda", lambda tensor, device=None: tensor)
    monkeypatch.setattr(torch.Tensor, "cpu", torch.Tensor.clone)
    monkeypatch.setattr(Replayable, "replays", 0)


@pytest.mark.parametrize("family", ["cgs-ets", "gaddy"])
def test_captured_fp16_graphs_give_the_cpus_mel(cuda, family, tmp_path, hello):
    small_checkpoint(family, layers=1).save(tmp_path / "model.pt")
    captured, eager = (emg2speech_export.load(tmp_path / "model.pt", device=device) for device in ("cuda", "cpu"))
    for samples in (700, 11_000):
        emg = np.resize(hello, (samples, 8))
        before = Replayable.replays
        agreement = compare(captured.spectrogram(emg), eager.spectrogram(emg), output="mel", full_precision=False)
        assert Replayable.replays > before
        assert 1e-5 < agreement.error < agreement.limit


def test_a_whole_stage_is_never_padded(cuda):
    from emg2speech_export.bundling.parts import parts_of
    from emg2speech_export.checkpoints.recognize import load_encoder
    from emg2speech_export.torch_engine import _runner
    from tests.support import run_frames

    (part,) = parts_of(load_encoder(STORED / "resnet-2.pt")[0], None, None)
    frames = part.synthetic(57)
    found = run_frames(_runner(part.stage, part, "cuda", False), frames)
    np.testing.assert_allclose(found, part.reference(frames), atol=1e-5)


def test_only_what_follows_lyric_keeps_fp32_weights():
    weights = in_half_precision(small_encoder("cgs-ets", layers=1)).state_dict()
    wide = {name.split(".")[-2] for name, w in weights.items() if w.ndim > 1 and w.dtype == torch.float32}
    assert wide == {"x_proj", "dt_proj", "out_proj", "block"}  # The block's are A_log and the attention's table.


class OnCuda(torch.Tensor):
    is_cuda = True


@pytest.fixture
def fresh_probes():
    probes = (operators._kernels_launch, operators._mamba_ssm_scan)
    for probe in probes:
        probe.cache_clear()
    yield
    for probe in probes:
        probe.cache_clear()


def assert_scans(*, training):
    *given, state = scan_case(9)
    inputs = [*given, 0 * state]
    tensors = [torch.tensor(value, requires_grad=training).as_subclass(OnCuda) for value in inputs]
    with torch.set_grad_enabled(training):
        found, _ = operators.selective_scan(*tensors, lyric=True)
    np.testing.assert_allclose(found.detach(), scan_definition(*inputs, lyric=True)[0], rtol=1e-4, atol=1e-4)


def test_validation_survives_a_triton_that_cannot_launch(fresh_probes, monkeypatch, caplog):
    def launch(*arguments):
        raise RuntimeError("Failed to find C compiler")

    monkeypatch.setattr("emg2speech_engines.kernels.launch.Launch.__call__", launch)
    monkeypatch.setattr(operators._Recurrence, "apply", None)  # Nor does it loop.
    for _ in range(2):
        assert_scans(training=False)
    assert caplog.text.count("Failed to find C compiler") == 1


def test_training_survives_a_mamba_ssm_without_its_extension(fresh_probes, mamba_ssm, monkeypatch, caplog):
    def scan(*arguments, **options):
        raise AttributeError("'NoneType' object has no attribute 'fwd'")

    monkeypatch.setitem(sys.modules, "mamba_ssm.ops.selective_scan_interface", SimpleNamespace(selective_scan_fn=scan))
    assert_scans(training=True)
    assert "mamba-ssm cannot run" in caplog.text
