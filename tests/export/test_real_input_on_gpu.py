"""Real EMG and real V1 weights, through the graphs that the builder is given and our runtime, on the stand-in."""

import os

from emg2speech import Synthesizer
from emg2speech.tolerances import compare, worst
from emg2speech_export import cli as export
from emg2speech_training import cli as train
from emg2speech_training.corpora.corpus import Corpus
from tests.support import succeeds


def test_a_trained_model_speaks_the_test_rows_as_on_the_cpu(gpu, data, real_v1, tmp_path):
    corpus = data / "emg-uka/002-101"
    checkpoint = os.environ.get("EMG2SPEECH_TEST_CHECKPOINT")
    if not checkpoint:
        (tmp_path / "recipe.toml").write_text('base = "small"\nepochs = 2')
        succeeds(train.main, "fit", corpus, "-o", tmp_path / "run", "--recipe", tmp_path / "recipe.toml")
        checkpoint = tmp_path / "run/best.pt"
    voice = tmp_path / "voice"
    print(succeeds(export.main, checkpoint, "-o", voice, "--vocoder", real_v1, "--target", "rtx4090").stderr)

    rows = [corpus / row.emg for row in Corpus.read(corpus).utterances if row.split == "test"]
    assert len(rows) == 20
    with Synthesizer(voice) as synth, Synthesizer(voice, engine="cpu") as cpu:
        assert synth.engine.name == "tensorrt"
        assert {facts["half"] for facts in gpu.loaded} == {True}
        mels = [compare(synth.spectrogram(r), cpu.spectrogram(r), output="mel", full_precision=False) for r in rows]
        speech = [
            compare(found.samples, expected.samples, output="audio", full_precision=False)
            for found, expected in zip(synth.synthesize_many(rows), cpu.synthesize_many(rows), strict=True)
        ]
    print(f"The worst of the rows: {worst(mels)}; {worst(speech)}")
    assert worst(mels)
    assert worst(speech)
