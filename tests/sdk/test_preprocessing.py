import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from emg2speech import Recording, mel
from emg2speech.dsp import butterworth, filter_zero_phase, notch
from emg2speech.preprocessing import Feed, Frame, InputSpec, Notch, Preprocessing, SoftClip
from emg2speech.preprocessing.scaling import ZeroChannels

SPEC = InputSpec(channels=8, sample_rate_hz=1000)


@given(st.integers(13, 20_000), st.sampled_from([250, 600, 1000, 5000]), st.integers(1, 5))
def test_filters_equal_scipy(samples, rate_hz, order):
    x = 100 * np.random.default_rng(samples).standard_normal((2, samples + 3 * order)) + 60_000
    expected = signal.filtfilt(*signal.iirnotch(50, 30, rate_hz), x)
    sections = signal.butter(order, 2, "highpass", fs=rate_hz, output="sos")
    expected = signal.sosfiltfilt(sections, expected, padlen=3 * (order + 1))
    found = filter_zero_phase(x, [notch(50, 30, rate_hz), butterworth("high", 2, order, rate_hz)])
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["emg_600ms", "emg_1185ms", "emg_3500ms", "session/1_emg"])
def test_equals_the_authors_preprocessing(reference, name):
    found = Feed(Recording.load(reference / f"gaddy/{name}.npy"), SPEC, Preprocessing(), "m").preprocessed().frames
    expected = np.load(reference / f"gaddy/{name}.expected.npz")["model_input"]
    np.testing.assert_allclose(found.reshape(-1, 8), expected, atol=2e-4)


def test_equals_the_authors_mel(reference):
    expected = np.load(reference / "mel.npz")
    np.testing.assert_allclose(mel.log_mel(expected["audio"]), expected["mel"], atol=2e-4)


def test_frame_counts():
    assert [Frame().count(samples, 1000) for samples in (20, 1000, 3000)] == [0, 84, 256]
    assert all(Frame().count(int(np.ceil(Frame().shortest_seconds(hz) * hz)), hz) >= 1 for hz in (250, 600, 1000, 5000))


def test_no_notch_at_or_above_half_the_rate():
    assert [len(Notch().design(hz, mains)) for hz, mains in ((1000, 60), (600, 60), (600, 50))] == [7, 4, 5]


def test_removed_channels_are_zeroed(hello):
    steps = Preprocessing(features=(Frame(), ZeroChannels(channels=(0, 5)), SoftClip()))
    frames = Feed(Recording(hello), SPEC, steps, "m").preprocessed().frames
    assert frames.any(axis=(0, 1)).tolist() == [False, True, True, True, True, False, True, True]


def test_the_callers_array_is_left_alone(hello):
    samples = hello.astype(np.float64)
    Feed(Recording(samples), SPEC, Preprocessing(filters=(), features=(SoftClip(), Frame())), "m").preprocessed()
    np.testing.assert_array_equal(samples, hello)
