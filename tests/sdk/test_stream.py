from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soxr
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import signal

from emg2speech import BundleError, EngineError, RecordingError, Synthesizer, cli
from emg2speech.dsp import CausalFilter, butterworth, notch
from emg2speech.tolerances import compare
from tests.support import HELLO, snr_db, succeeds

CHUNKS = st.lists(st.one_of(st.integers(0, 3), st.integers(0, 400)), min_size=1, max_size=8).filter(sum)


@pytest.fixture(scope="module")
def hifigan(causal_bundle):
    with Synthesizer(causal_bundle, engine="cpu") as synth:
        yield synth


def cut(emg, sizes):
    ends = np.cumsum(np.resize(sizes, len(sizes) * (len(emg) // sum(sizes) + 1)))
    return np.split(emg, ends[ends < len(emg)])


def streamed(stream, chunks):
    return np.concatenate([*(stream.push(chunk).samples for chunk in chunks), stream.flush().samples])


@given(CHUNKS)
def test_filters_equal_scipy_from_the_first_samples_level(sizes):
    x = 100 * np.random.default_rng(0).standard_normal((700, 2)) + 60_000
    sections = np.vstack(
        [signal.tf2sos(*signal.iirnotch(50, 30, 1000)), signal.butter(3, 2, "high", fs=1000, output="sos")]
    )
    sections = np.vstack([sections, signal.butter(6, 400, fs=1000, output="sos")])
    expected, _ = signal.sosfilt(sections, x, 0, signal.sosfilt_zi(sections)[:, :, None] * x[0])
    ours = CausalFilter(notch(50, 30, 1000), butterworth("high", 2, 3, 1000), butterworth("low", 400, 6, 1000))
    np.testing.assert_allclose(np.concatenate([ours.push(chunk) for chunk in cut(x, sizes)]), expected, atol=1e-4)


@pytest.mark.parametrize("model", ["demo", "hifigan"])
@given(sizes=CHUNKS, length=st.integers(40, 1200))
@example(sizes=[1], length=700)
@example(sizes=[9000], length=9000)
def test_any_chunking_gives_the_result_of_synthesize(demo, hifigan, model, sizes, length):
    synth = {"demo": demo, "hifigan": hifigan}[model]
    emg = np.resize(np.load(HELLO), (length, 8))
    found = streamed(synth.stream(), cut(emg, sizes))
    expected = synth.synthesize(emg).samples
    assert snr_db(found, expected) >= 60
    for edge in (slice(256), slice(-256, None)):
        np.testing.assert_allclose(found[edge], expected[edge], atol=1e-3 * np.abs(expected).max())


def test_the_default_engines_stream_is_exact_and_its_files_sound_the_same(causal_bundle, hifigan, hello):
    synth = Synthesizer(causal_bundle)
    found = streamed(synth.stream(), cut(hello, [7, 90]))
    assert snr_db(found, hifigan.synthesize(hello).samples) >= 60
    assert compare(found, synth.synthesize(hello).samples, output="audio", full_precision=False)


def test_another_rate_and_unit(demo, hello):
    emg = soxr.resample(hello - hello.mean(axis=0), 1000, 2222) / 1000
    options = {"sample_rate": 2222, "units": "mV"}
    assert snr_db(streamed(demo.stream(**options), cut(emg, [7, 90])), demo.synthesize(emg, **options).samples) >= 60
    assert np.abs(demo.spectrogram(emg, **options)[:150] - demo.spectrogram(hello)[:150]).mean() < 0.3


@pytest.mark.parametrize("model", ["demo", "hifigan"])
def test_the_stated_delay_is_the_real_one(request, model, hello):
    synth = request.getfixturevalue(model)
    emg = hello[:700].astype(float)
    # A stream never trails by more, and at some moment it trails by that much.
    stream = synth.stream()
    made = np.cumsum([len(stream.push(sample).samples) for sample in emg]) / 22050
    assert (np.arange(1, 701) / 1000 - made).max() == pytest.approx(synth.latency_seconds, abs=1e-3)
    assert (np.arange(1, 701) / 1000 - made).max() <= synth.latency_seconds
    # And no sound depends on input from later than that.
    before = synth.synthesize(emg).samples
    leads = []
    for sample in range(400, 412):
        changed = emg + 500 * (np.arange(700) >= sample)[:, None]
        leads.append(
            sample / 1000 - np.flatnonzero(np.abs(synth.synthesize(changed).samples - before) > 1e-6)[0] / 22050
        )
    assert 0 < max(leads) <= synth.latency_seconds


def test_inspect_reports_the_delay(demo, hifigan, causal_bundle):
    assert demo.latency_seconds < 0.012 < 0.1 < hifigan.latency_seconds
    assert f"delay of {1000 * hifigan.latency_seconds:.1f} ms" in succeeds(cli.main, "inspect", causal_bundle).stdout


def test_a_model_that_cannot_stream_says_why(small_bundle):
    assert Synthesizer(small_bundle).latency_seconds is None
    with pytest.raises(BundleError, match="zero-phase filters"):
        Synthesizer(small_bundle).stream()


def test_a_bad_chunk_changes_nothing_and_flush_starts_afresh(demo, hello):
    stream = demo.stream()
    first = stream.push(hello[:600]).samples
    for bad, message in (
        (hello[:9, :5], r"needs \(samples, 8\)"),
        (hello[:20].T, "shape"),
        (np.nan * hello[:9], "NaN"),
        ("words", "real numbers"),
        (1e4 * hello, "another unit"),
    ):
        with pytest.raises(RecordingError, match=message):
            stream.push(bad)
    expected = demo.synthesize(hello).samples
    assert snr_db(np.concatenate([first, streamed(stream, [hello[600:]])]), expected) >= 60
    assert snr_db(streamed(stream, [hello]), expected) >= 60
    assert len(stream.flush().samples) == 0


@pytest.mark.parametrize("model", ["demo", "hifigan"])
def test_streams_in_threads_or_in_a_batch_do_not_disturb_each_other(request, model, hello):
    synth = request.getfixturevalue(model)
    inputs = [hello[start : start + 900] for start in (0, 300, 700, 900)]
    chunks = [np.array_split(emg, [5 * index, 100, 100 + 60 * index, 500]) for index, emg in enumerate(inputs)]
    with ThreadPoolExecutor(4) as pool:
        threaded = list(pool.map(lambda pieces: streamed(synth.stream(), pieces), chunks))
    streams = [synth.stream() for _ in inputs]
    with pytest.raises(RecordingError, match="NaN"):
        synth.push_many(streams[:2], [hello, np.nan * hello])
    with pytest.raises(RecordingError, match="at most once"):
        synth.push_many(streams[:1] * 2, inputs[:2])
    rounds = [synth.push_many(streams, pieces) for pieces in zip(*chunks, strict=True)]
    for index, emg in enumerate(inputs):
        batched = np.concatenate([*(audio[index].samples for audio in rounds), streams[index].flush().samples])
        assert min(snr_db(found, synth.synthesize(emg).samples) for found in (batched, threaded[index])) >= 60


def test_closing_ends_its_streams(hello):
    with Synthesizer("demo") as synth:
        stream = synth.stream()
    with pytest.raises(EngineError, match="closed"):
        stream.push(hello)
