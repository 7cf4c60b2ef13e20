"""The CTC systems' preprocessing and decoding."""

from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from emg2speech import Recording, RecordingError
from emg2speech.dsp import band_pass, echo_profiles, filter_zero_phase
from emg2speech.dsp.sonar import find_start
from emg2speech.preprocessing import (
    BandSpectra,
    Covariance,
    EchoDifferences,
    EchoProfiles,
    Feed,
    InputSpec,
    Preprocessing,
    ZScore,
)
from emg2speech.preprocessing.scaling import Log, RunningNorm, UnitPower
from emg2speech.preprocessing.steps import BandPass, Reference
from emg2speech.runners import greedy, spread
from emg2speech_training.simulator import articulators, glasses

SONAR = InputSpec(channels=2, sample_rate_hz=100_000), Preprocessing(filters=(), features=(EchoProfiles(), UnitPower()))
BANDS = EchoProfiles().bands_hz


@pytest.mark.parametrize(("order", "band", "rate_hz"), [(3, (80, 1000), 5000), (4, (20, 280), 600), (1, (90, 99), 600)])
def test_the_band_pass_equals_scipys(order, band, rate_hz):
    x = np.random.default_rng(0).standard_normal((2, 3000)) + 500
    expected = signal.sosfiltfilt(signal.butter(order, band, "bandpass", fs=rate_hz, output="sos"), x)
    np.testing.assert_allclose(filter_zero_phase(x, [band_pass(*band, order, rate_hz)]), expected, atol=1e-6)


def features(samples, *steps, filters=()):
    spec = InputSpec(channels=samples.shape[1], sample_rate_hz=5000)
    preprocessing = Preprocessing(filters=filters, features=steps)
    preprocessing.check(spec)
    return Feed(Recording(samples), spec, preprocessing, "m").preprocessed().frames


def test_a_raw_recording_is_referenced_and_a_dead_channel_stays_zero():
    clean, common = np.split(np.random.default_rng(0).standard_normal((9000, 4)), [3], axis=1)
    clean[:, 1] = 0
    raw = np.insert(clean, 2, 0, axis=1) + 50 * common + 3000
    steps = (ZScore(), Covariance(shrinkage=0))
    found = features(raw, *steps, filters=(Reference(channel=2), BandPass()))
    np.testing.assert_allclose(found, features(clean, *steps, filters=(BandPass(),)), atol=1e-4)
    assert found.mean(axis=0).diagonal() == pytest.approx([1, 0, 1], abs=0.05)


def test_the_diagonal_is_the_covariances_and_a_tone_is_in_its_band():
    x = np.random.default_rng(0).standard_normal((9000, 3))
    x[:, 2] += 9 * np.sin(2 * np.pi * 540 / 5000 * np.arange(9000))
    whole, diagonal = (features(x, Covariance(diagonal=choice)) for choice in (False, True))
    np.testing.assert_allclose(diagonal[:, :, 0], whole.diagonal(axis1=1, axis2=2), rtol=1e-4)
    for bands in (5, 31):
        powers = features(x, BandSpectra(bands=bands)).mean(axis=0)
        assert powers[2].argmax() == bands // 2
        assert powers[:2].mean() == pytest.approx(1, abs=0.1)


def test_the_running_norm_follows_a_change_of_gain():
    x = np.random.default_rng(0).standard_normal((40_000, 1)) * np.repeat([[1e-3], [5]], 20_000, axis=0)
    powers = features(x, RunningNorm(seconds=0.5), Covariance(diagonal=True)).ravel()
    assert [powers[5:25].mean(), powers[-50:].mean()] == pytest.approx([1, 1], abs=0.1)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (Preprocessing(causal=True, features=(ZScore(), Covariance())), "z_score needs the whole recording"),
        (Preprocessing(features=(Covariance(), ZScore())), "must come before"),
        (Preprocessing(features=(Covariance(), Log())), "diagonal"),
        (Preprocessing(filters=(BandPass(),), features=(Covariance(),)), "below half the sample rate of 600"),
        (Preprocessing(filters=(Reference(channel=6),)), "below 6"),
    ],
)
def test_steps_that_cannot_work(steps, message):
    with pytest.raises(ValueError, match=message):
        steps.check(InputSpec(channels=6, sample_rate_hz=600))


def room(bins, moving=0.0, echo=0.3):
    """A direct path and one reflector for each microphone and speaker, and speech that is ten times as loud."""
    metres = np.stack([np.zeros((2, 2)), np.reshape(bins, (2, 2)) * 343 / 100_000], axis=2)
    sound = glasses.hear(metres + moving * np.arange(40)[:, None, None, None] * [0, 1], np.tile([1, echo], (2, 2, 1)))
    return sound + 10 * np.sin(2 * np.pi * 730 / 100_000 * np.arange(len(sound)))[:, None]


@given(st.lists(st.integers(25, 75), min_size=4, max_size=4), st.integers(0, 499))
def test_reflectors_land_in_their_bins_on_all_four_paths(bins, late):
    sound = room(bins)[late:]
    assert find_start(sound, BANDS, 500, 100_000) == -late % 500
    full, empty = (echo_profiles(x, BANDS, 500, 80, 100_000)[5] for x in (sound, room(bins, echo=0)[late:]))
    assert empty.argmax(axis=1).tolist() == [0] * 4
    assert (full - empty).argmax(axis=1).tolist() == bins


def test_only_what_moves_is_left_and_ready_made_profiles_give_the_same():
    sound = room([30, 42, 54, 66], moving=1e-5)
    found = Feed(Recording(sound), *SONAR, "m").preprocessed().frames
    assert np.abs(signal.hilbert(found)).sum(axis=0).argmax(axis=1) == pytest.approx([30, 42, 54, 66], abs=1)
    made = 7 * EchoProfiles()(sound, 100_000)
    for form in (made, made.reshape(-1, 320), made.reshape(-1, 320).T):
        np.testing.assert_allclose(
            Feed(Recording(form, sample_rate=200), *SONAR, "m").preprocessed().frames, found, atol=1e-3
        )
    with pytest.raises(RecordingError, match="frames at 83 Hz"):
        Feed(Recording(made, sample_rate=83), *SONAR, "m").preprocessed()


def sonispeech_profiles(sound, chirps):
    """(speakers, microphones, frames, 500) and the first frame's start, by the data set's published method."""
    bands = [signal.butter(5, band, "bandpass", fs=100_000) for band in ((17_500, 28_500), (28_500, 39_500))]
    filtered = [[signal.lfilter(*band, microphone) for microphone in sound.T] for band in bands]

    def correlated(pieces):
        return np.array(
            [
                [[signal.correlate(piece, chirp)[499:] for piece in pieces(path)] for path in paths]
                for paths, chirp in zip(filtered, chirps, strict=True)
            ]
        )

    whole = correlated(lambda path: [path[: len(path) // 500 * 500]])
    start = (np.abs(whole).reshape(-1, 500).mean(axis=0).argmax() + 250) % 500
    return correlated(lambda path: path[start : start + (len(path) - start) // 500 * 500].reshape(-1, 500)), start


def glasses_sound():
    seconds = np.arange(150)[:, None] / 200
    positions = 0.5 + 0.5 * np.sin(seconds * np.linspace(15, 45, len(articulators.NAMES)))
    return glasses.record(positions, None, np.random.default_rng(0))


def differences(samples, **fields):
    steps = Preprocessing(filters=(), features=(EchoDifferences(**fields),))
    steps.check(SONAR[0])
    return Feed(Recording(samples), SONAR[0], steps, "m").preprocessed().frames


@pytest.mark.parametrize("late", [0, 190, 333])
def test_echo_differences_are_sonispeechs_whatever_the_speakers_play(late):
    sound = glasses_sound()[late:]
    chirps = 0.5 * signal.hilbert(EchoDifferences().played(100_000)).imag
    profiles = sonispeech_profiles(sound, chirps)[0]
    expected = np.diff(np.abs(profiles[..., 226:306]), axis=2).reshape(4, -1, 80).swapaxes(0, 1)
    found = differences(sound, chirps=tuple(map(tuple, chirps.tolist())))
    # We leave out a first frame that the filter has had no time to settle on.
    assert len(expected) - len(found) in (0, 1)
    np.testing.assert_allclose(found, expected[-len(found) :], atol=1e-4)
    assert found.std() > 0.01


@given(st.integers(0, 74_000), st.sampled_from([120, 700, 5000]))
def test_a_lost_packet_gives_zeros_and_no_leap(start, length):
    sound = glasses_sound()
    whole = differences(sound)
    sound[start : start + length] = 0
    found = differences(sound)
    kept = found.any(axis=(1, 2))
    assert np.count_nonzero(~kept) <= length // 500 + 4
    np.testing.assert_allclose(found[kept], whole[kept], atol=1e-3)


def test_profiles_that_other_code_saved_are_read_in_each_layout():
    sound = glasses_sound()
    sound[:3000] = 0
    profiles = sonispeech_profiles(sound, EchoDifferences().played(100_000))[0]
    changes = np.diff(np.abs(profiles), axis=2)
    by_path = changes.reshape(4, -1, 500)
    cropped = by_path[:, :, 226:306]
    expected = differences(sound)
    assert np.abs(cropped).max() > 10 * np.abs(expected).max()
    stacked = by_path.mT.reshape(2000, -1)
    for form in (profiles, changes, stacked, stacked.T, cropped, cropped.mT, cropped.swapaxes(0, 1)):
        found = differences(form)
        np.testing.assert_allclose(found[-130:], expected[-130:], atol=1e-4)
        assert np.abs(found).max() < 2 * np.abs(expected).max()
    np.testing.assert_array_equal(differences(expected.reshape(-1, 320)), expected)
    cropped[0, 50, 0] = np.nan
    with pytest.raises(RecordingError, match="NaN"):
        differences(cropped)


@pytest.mark.parametrize("step", [EchoProfiles(), EchoDifferences()])
def test_sound_without_chirps_is_refused(step):
    hiss = Recording(np.random.default_rng(0).standard_normal((50_000, 2)), name="hiss.wav")
    with pytest.raises(RecordingError, match=r"hiss\.wav: No chirps"):
        Feed(hiss, SONAR[0], Preprocessing(filters=(), features=(step,)), "m").preprocessed()


@given(st.lists(st.integers(0, 3), min_size=1))
def test_greedy_decoding(path):
    assert greedy(np.eye(4)[path]).tolist() == [symbol for symbol, _ in groupby(path) if symbol != 3]


def test_durations_are_spread_without_drift():
    units, places, left = spread(np.array([2, 0.25, 1.5]))
    assert (units.tolist(), left) == ([0, 0, 2, 2], -0.25)
    assert places == pytest.approx([0.25, 0.75, 1 / 6, 5 / 6])
