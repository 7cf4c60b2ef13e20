import numpy as np
import pytest
import torch
from torch import nn

import emg2speech_export
from emg2speech import EngineError, Recording, RecordingError, Synthesizer
from emg2speech.bundles import Bundle
from emg2speech.preprocessing import Feed
from emg2speech_export import InputSpec, Preprocessing, cli
from emg2speech_export.errors import ExportError
from tests.gpu_stand_in.machine import StandInGpu
from tests.support import HELLO, fails, small_checkpoint, snr_db, succeeds

SPEC = InputSpec(channels=8, sample_rate_hz=1000, microvolts_per_unit=1)


class Theirs(nn.Module):
    def __init__(self, mamba):
        super().__init__()
        self.front = nn.Conv1d(8, 16, 24, stride=8, padding=8)
        self.blocks = nn.ModuleList([mamba(16), mamba(16, d_state=4, d_conv=3, expand=1, dt_rank=5, bias=True)])
        self.head = nn.Linear(16, 80)

    def forward(self, emg):
        x = self.front(emg.transpose(1, 2)).transpose(1, 2)
        for block in self.blocks:
            x = x + block(x)
        return self.head(x - x.mean(1, keepdim=True))


@pytest.fixture(scope="module")
def exported(mamba_ssm, tmp_path_factory):
    torch.manual_seed(0)
    module = Theirs(mamba_ssm.Mamba)
    out = tmp_path_factory.mktemp("own") / "voice"
    emg2speech_export.export(
        module, out, input=SPEC, mel_normalizer=(np.full((1, 80), -5), 2), example=HELLO, max_seconds=10
    )
    return module, out


@pytest.mark.parametrize("samples", [35, 500, 9000])
@torch.no_grad()
def test_a_module_with_real_mamba_blocks(exported, mamba_ssm, hello, samples):
    module, out = exported
    assert module.training
    assert isinstance(module.blocks[0], mamba_ssm.Mamba)
    emg = np.resize(hello, (samples, 8))
    frames = torch.from_numpy(Feed(Recording(emg), SPEC, Preprocessing(), "m").preprocessed().frames)
    np.testing.assert_allclose(
        Synthesizer(out).spectrogram(emg), 2 * module(frames.reshape(1, -1, 8))[0] - 5, atol=2e-3
    )


def test_its_limits_are_stated(exported, hello):
    with pytest.raises(RecordingError, match=r"at most 10\.0 s"):
        Synthesizer(exported[1]).synthesize(np.resize(hello, (11_000, 8)))
    with pytest.raises(RecordingError, match="another unit"):
        Synthesizer(exported[1]).synthesize(hello * 1000.0)


def test_it_builds_for_the_rtx_4090_and_runs_unpadded(exported, tmp_path, monkeypatch, hello):
    succeeds(cli.main, exported[1], "-o", tmp_path / "real", "--target", "rtx4090")
    (engine,) = Bundle.open(tmp_path / "real").manifest.stages[0].engines
    assert (engine.frames, engine.build.compute_capability, engine.build.plugins) == (861, 89, False)
    StandInGpu(monkeypatch)
    with Synthesizer(exported[1], engine="tensorrt", cache_dir=tmp_path / "cache") as synth:
        for emg in (hello[:300], hello):
            assert (
                np.abs(synth.spectrogram(emg) - Synthesizer(exported[1], engine="cpu").spectrogram(emg)).mean() < 0.03
            )
        assert synth.synthesize(hello).duration_seconds > 1


class Recurrent(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.front = nn.Conv1d(8, 16, 40, stride=8)  # So it needs five frames.
        self.recurrent = kind(16, 16, batch_first=True)
        self.head = nn.Linear(16, 80)

    def forward(self, emg):
        return self.head(self.recurrent(self.front(emg.mT).mT)[0])


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_a_recurrent_module_builds_in_fp16_from_its_shortest_input(kind, tmp_path, monkeypatch, hello):
    voice = tmp_path / "voice"
    emg2speech_export.export(Recurrent(kind), voice, input=SPEC, example=HELLO, max_seconds=4)
    succeeds(cli.main, voice, "--target", "rtx4090")
    assert Bundle.open(voice).manifest.stages[0].engines[0].build.precision == "fp16"
    assert list(tmp_path.iterdir()) == [voice]

    gpu = StandInGpu(monkeypatch)
    with Synthesizer(voice, engine="tensorrt", cache_dir=tmp_path / "cache") as synth:
        assert np.abs(synth.spectrogram(hello) - Synthesizer(voice, engine="cpu").spectrogram(hello)).mean() < 0.03
    assert [job.profiles for job in gpu.built] == [((5, 344),)]


class Branching(nn.Linear):
    def forward(self, emg):
        return super().forward(emg[:, ::8] if emg.sum() > 0 else emg[:, 1::8])


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.Linear(8, 26), r"returns shape \(1, 80, 26\)"),
        (nn.Linear(6, 80), "fails on 10 frames"),
        (Branching(8, 80), "cannot export"),
    ],
)
def test_a_module_that_does_not_fit(tmp_path, module, message):
    with pytest.raises(ExportError, match=message):
        emg2speech_export.export(module, tmp_path / "voice", input=SPEC, example=torch.ones(1, 80, 8))
    assert not list(tmp_path.iterdir())


def test_the_demo_builds_for_the_rtx_4090(tmp_path):
    succeeds(cli.main, Bundle.open("demo").folder, "-o", tmp_path / "demo", "--target", "sm89")
    encoder, vocoder = Bundle.open(tmp_path / "demo").manifest.stages
    found = [(engine.sizes[0], engine.build.precision) for engine in (*encoder.engines, *vocoder.engines)]
    assert found == [(1, "fp16"), (1, "fp32")]


def test_targets_that_cannot_be_built(small_bundle):
    fails(cli.main, small_bundle, "--target", "voodoo2", saying="no target 'voodoo2'")
    fails(cli.main, small_bundle, "--target", "sm70", "--builder", "tensorrt-rtx", saying="tensorrt-rtx")


def test_the_pytorch_engine_equals_the_bundle(published, small_bundle, tmp_path, hello):
    encoder = published / "gaddy/model.pt"
    vocoder = published / "hifigan-v1/checkpoint"
    result = succeeds(cli.main, encoder, "-o", tmp_path / "gaddy", "--vocoder", vocoder)
    assert "these settings are assumed" in result.output
    found = emg2speech_export.load(encoder, vocoder=vocoder).synthesize(hello)
    assert snr_db(found.samples, Synthesizer(tmp_path / "gaddy", engine="cpu").synthesize(hello).samples) > 60
    small_checkpoint().save(tmp_path / "own.pt")
    emg = np.resize(hello, (7000, 8))
    np.testing.assert_allclose(
        *(
            s.spectrogram(emg)
            for s in (emg2speech_export.load(tmp_path / "own.pt"), Synthesizer(small_bundle, engine="cpu"))
        ),
        atol=2e-3,
    )
    with pytest.raises(EngineError, match="cannot use the device"):
        emg2speech_export.load(tmp_path / "own.pt", device="abacus")
