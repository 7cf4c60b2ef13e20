"""What a release wrote opens in every later one. The files in `stored` are never made again.

In the bundles with engines, a line of text stands for each engine, since its bytes are NVIDIA's code and need a GPU.
"""

import shutil
from contextlib import closing
from itertools import product

import numpy as np

import emg2speech_export
from emg2speech import Recognizer, Recording, Synthesizer
from emg2speech.bundles import Bundle
from emg2speech.runtime import Aligner, Ngrams, cpu_runner, load_pipeline, read_pronunciations
from emg2speech.tolerances import compare
from emg2speech_export import cli
from emg2speech_export.checkpoints.recognize import load_encoder
from emg2speech_export.torch_graph import reference
from tests.support import HELLO, ROOT, run_frames, snr_db, succeeds

STORED = ROOT / "tests" / "stored"


def test_format_1():
    expected = np.load(STORED / "expected-1.npz")
    from_checkpoints = emg2speech_export.load(STORED / "encoder-1.pt", vocoder=STORED / "vocoder-1.pt")
    for synth, audio in ((Synthesizer(STORED / "bundle-1"), "bundle_audio"), (from_checkpoints, "light_audio")):
        np.testing.assert_allclose(synth.spectrogram(expected["emg"]), expected["mel"], atol=2e-3)
        assert snr_db(synth.synthesize(expected["emg"]).samples, expected[audio]) >= 60
        s = synth.stream()
        assert (
            snr_db(
                np.concatenate([s.push(expected["emg"]).samples, s.flush().samples]),
                expected[audio],
            )
            >= 60
        )


def test_format_2():
    expected = np.load(STORED / "expected-2.npz")
    emg = expected["emg"]
    bundle = Synthesizer(STORED / "units-2", engine="cpu")
    for synth in (bundle, emg2speech_export.load(STORED / "tds-2.pt", unit_decoder=STORED / "decoder-2.pt")):
        assert synth.speech_units(emg).tolist() == expected["units"].tolist()
        np.testing.assert_allclose(synth.spectrogram(emg), expected["mel"], atol=2e-3)
    assert snr_db(bundle.synthesize(emg).samples, expected["audio"]) >= 60
    default = Synthesizer(STORED / "units-2")
    assert default.speech_units(emg).tolist() == expected["units"].tolist()
    assert compare(default.spectrogram(emg), expected["mel"], output="mel", full_precision=False)
    assert Recognizer(STORED / "text-2").transcribe(expected["profiles"]) == expected["text"]

    resnet = load_encoder(STORED / "resnet-2.pt")[0]
    frames, scores = Bundle.open(STORED / "text-2").check_pair(Bundle.open(STORED / "text-2").manifest.stages[0])
    np.testing.assert_allclose(reference(resnet.encoder, frames), scores, atol=2e-3)
    found = emg2speech_export.load(STORED / "filter-bank-2.pt").spectrogram(np.load(STORED / "expected-1.npz")["emg"])
    np.testing.assert_allclose(found, expected["filter_bank_mel"], atol=2e-3)


def test_format_2_words():
    """The words that were stored came from a faulty search. Those found now are likelier, by the bundle's own model."""
    expected = np.load(STORED / "expected-2.npz")
    folder = STORED / "units-2"
    with closing(load_pipeline(folder, engine="cpu")) as pipeline:
        scores = pipeline.run(pipeline.preprocess(Recording(expected["emg"])), "scores").arrays["scores"][:, -4:]
    manifest = Bundle.open(folder).manifest
    model = Ngrams.read(folder / "words.arpa")
    pronunciations = read_pronunciations(folder / "lexicon.txt")

    def score(words):
        path = Aligner(manifest.heads[1])(scores, [pronunciations[word] for word in words])
        marked = ("<s>", *words, "</s>")
        log10 = sum(model.probability(marked[:end]) for end in range(2, len(marked) + 1))
        return scores[range(len(scores)), path.columns].sum() + manifest.lexicon.weight * log10

    found = Recognizer(folder).transcribe(expected["emg"]).split()
    others = [str(expected["words"]).split(), *(w for n in range(5) for w in product(pronunciations, repeat=n))]
    assert score(found) >= max(map(score, others)) - 0.01


def test_format_3_words(tmp_path):
    shutil.unpack_archive(STORED / "words-3.zip", tmp_path)
    found = Recognizer(tmp_path).recognize(HELLO)
    assert (found.text, found.alternatives[0]) == ("hello there", "hollow there")
    assert len(Synthesizer(tmp_path).synthesize(HELLO).samples) == 13527
    bundle = Bundle.open(tmp_path)
    checkpoint = load_encoder(tmp_path / "encoder.pt")[0]
    assert checkpoint.input.fingerprint
    assert checkpoint.input == bundle.manifest.input
    frames, scores = bundle.check_pair(bundle.manifest.stages[0])
    np.testing.assert_allclose(reference(checkpoint.encoder, frames), scores, atol=2e-3)


def test_format_3_paired_words():
    checkpoint = load_encoder(STORED / "paired-3.pt")[0]
    emg = np.load(STORED / "expected-1.npz")["emg"].astype(float)
    scores = reference(checkpoint.encoder, checkpoint.preprocessing.frames(emg, rate_hz=1000))
    np.testing.assert_allclose(scores[:, ::101], np.load(STORED / "paired-3-scores.npy"), atol=2e-3)


def test_format_2_with_engines(gpu, tmp_path, hello):
    """They do not say which platform they are for, so they are rebuilt, in the precision that was chosen."""
    shutil.unpack_archive(STORED / "engines-2.zip", tmp_path / "voice")
    assert [engine.frames for engine in Bundle.open(tmp_path / "voice").manifest.stages[0].engines] == [128, 512]
    with Synthesizer(tmp_path / "voice") as synth:
        assert "encoder: tensorrt-rtx 1.7, sm_89, fp32" in synth.engine.reason
        expected = Synthesizer(tmp_path / "voice", engine="cpu").spectrogram(hello)
        np.testing.assert_allclose(synth.spectrogram(hello), expected, atol=2e-3)
    succeeds(cli.main, tmp_path / "voice", "--target", "rtx4090")
    assert [path.name for path in tmp_path.glob("voice/*.engine")] == ["encoder.sm89.linux-x86_64.engine"]


def test_format_3_with_engines(tmp_path):
    shutil.unpack_archive(STORED / "engines-3.zip", tmp_path)
    bundle = Bundle.open(tmp_path)
    encoder = bundle.manifest.stages[0]
    (engine,) = encoder.engines
    assert (engine.build.library, engine.build.platform, engine.build.cuda) == ("tensorrt-rtx", "linux-x86_64", 13)
    frames, expected = bundle.check_pair(encoder)
    np.testing.assert_allclose(run_frames(cpu_runner(encoder, tmp_path), frames), expected, atol=2e-3)
