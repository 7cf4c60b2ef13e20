from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from emg2speech_export.models.layers import operators
from emg2speech_export.torch_graph import reference
from emg2speech_training.dtw import warp
from emg2speech_training.mel.batches import pack
from emg2speech_training.mel.chaos import dfa_exponents, lyapunov_exponent
from emg2speech_training.mel.features import NO_PHONE, Example
from emg2speech_training.mel.losses import Objective
from emg2speech_training.recipes import load_recipe
from tests.engines.definitions import scan_case
from tests.support import small_encoder

PAPER = load_recipe("cgs-ets")
CPU = torch.device("cpu")
NOISE = np.random.default_rng(0).standard_normal(8192)


@pytest.fixture(scope="module")
def nolds():
    """Its estimators alone: the package's sample data does not load on Python 3.11."""
    spec = spec_from_file_location("nolds_measures", Path(find_spec("nolds").origin).with_name("measures.py"))
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def one(statistic, series, *arguments, **options):
    value, defined = statistic(torch.tensor(series)[None, :, None], torch.tensor([len(series)]), *arguments, **options)
    assert defined
    return value.item()


def logistic_map():
    series = [0.3]
    while len(series) < 2000:
        series.append(4 * series[-1] * (1 - series[-1]))
    return np.array(series)


def test_known_values():
    white = torch.tensor(np.random.default_rng(0).standard_normal((1, 8192, 20)))
    exponents = [
        dfa_exponents(x, torch.tensor([8192]), (16, 32, 64, 128, 256))[0].mean() for x in (white, white.cumsum(1))
    ]
    assert exponents == pytest.approx([0.5, 1.5], abs=0.02)
    assert one(lyapunov_exponent, logistic_map(), dimension=2, horizon=4) == pytest.approx(np.log(2), abs=0.03)
    assert one(lyapunov_exponent, np.sin(0.1 * np.arange(1000))) == pytest.approx(0, abs=0.01)


@pytest.mark.filterwarnings("ignore")
def test_agreement_with_nolds(nolds):
    series = np.convolve(NOISE[:1008], np.ones(5), "valid")
    assert one(dfa_exponents, series) == pytest.approx(
        nolds.dfa(series, [4, 8, 16, 32], overlap=False, fit_exp="poly"), abs=1e-3
    )
    theirs = nolds.lyap_r(series, emb_dim=10, lag=1, min_tsep=10, trajectory_len=11, fit="poly", fit_offset=1)
    assert one(lyapunov_exponent, series) == pytest.approx(theirs, abs=1e-4)


@pytest.mark.parametrize("statistic", [dfa_exponents, lyapunov_exponent])
def test_padding_changes_nothing(statistic):
    x = torch.tensor(NOISE[:1800]).view(3, 120, 5)
    lengths = torch.tensor([120, 47, 5])
    values, defined = statistic(x, lengths)
    assert defined.tolist() == [True, True, False]
    torch.testing.assert_close(values[1], statistic(x[1:2, :47], lengths[1:2])[0][0])


@given(st.lists(st.tuples(st.integers(1, 9), st.integers(1, 9)), min_size=1, max_size=3))
def test_warping_equals_the_textbook(shapes):
    costs = np.random.default_rng(shapes[0]).random((len(shapes), 9, 9))
    found = warp(torch.tensor(costs), *torch.tensor(shapes).T)
    for cost, path, (rows, columns) in zip(costs, found, shapes, strict=True):
        total = np.full((rows + 1, columns + 1), np.inf)
        total[0, 0] = 0
        for i, j in np.ndindex(rows, columns):
            total[i + 1, j + 1] = cost[i, j] + min(total[i, j], total[i, j + 1], total[i + 1, j])
        first = {}
        i = rows
        j = columns
        while i:
            first[i - 1] = j - 1
            i, j = min((i - 1, j - 1), (i - 1, j), (i, j - 1), key=total.__getitem__)
        assert path[:rows].tolist() == [first[row] for row in range(rows)]


def example(emg, mel, *, silent=False, phone=NO_PHONE):
    return Example(np.float32(emg), np.float32(mel), np.full(len(mel), phone), silent)


def test_losses_are_means_over_real_frames():
    encoder = small_encoder("cgs-ets")
    for head in (encoder.mel_head, encoder.phone_head):
        torch.nn.init.zeros_(head.weight), torch.nn.init.zeros_(head.bias)
    mean = encoder.mel_mean.numpy()
    std = encoder.mel_std.item()
    examples = [example(np.ones((n, 8, 8)), np.tile(mean + k * std, (n, 1)), phone=5) for n, k in ((1, 5), (4, 1))]
    losses = Objective(encoder, PAPER)(pack(examples, 3, CPU))
    assert {k: v.item() for k, v in losses.items()} == pytest.approx(
        {"distance": 1.8 * 80**0.5, "phone": 0.5 * np.log(48)}
    )


def test_a_silent_utterance_may_run_at_its_own_pace():
    encoder = small_encoder("cgs-ets")
    emg = 3 * NOISE[:2560].reshape(40, 8, 8)
    slower = np.repeat(reference(encoder, np.float32(emg)), np.arange(40) % 3 + 1, axis=0)
    losses = Objective(encoder, PAPER)(pack([example(emg, slower, silent=True)], 40, CPU)._replace(with_chaos=True))
    assert {name: loss.item() for name, loss in losses.items()} == pytest.approx(dict.fromkeys(losses, 0), abs=0.01)
    assert set(losses) == {"distance", "phone", "lyapunov", "dfa"}


@pytest.mark.parametrize("lengths", [[1], [2, 3], [9], [21, 1], [70]])
@pytest.mark.parametrize("mixed_precision", [False, True])
def test_gradients_are_finite_on_silence_and_on_very_short_utterances(lengths, mixed_precision):
    encoder = small_encoder("cgs-ets")
    torch.nn.init.zeros_(encoder.mel_head.weight)
    examples = [
        example(np.zeros((n, 8, 8)), np.full((n + s, 80), -11.5), silent=bool(s)) for n in lengths for s in (0, 1)
    ]
    recipe = msgspec.structs.replace(PAPER, mixed_precision=mixed_precision)
    sum(Objective(encoder, recipe).train()(pack(examples, 50, CPU)._replace(with_chaos=True)).values()).backward()
    assert all(parameter.grad.isfinite().all() for parameter in encoder.parameters())


def test_mamba_ssms_scan_is_called_rightly(mamba_ssm):
    *inputs, state = map(torch.from_numpy, scan_case(9))
    found = operators.scan_by_mamba_ssm(mamba_ssm.selective_scan_fn, *inputs, lyric=True)
    torch.testing.assert_close(found, operators.selective_scan(*inputs, 0 * state, lyric=True), atol=1e-4, rtol=1e-4)
