"""A person's own voice, from their recordings to a word bundle that speaks in it."""

import numpy as np
import pytest
import soundfile

from emg2speech import Synthesizer, mel
from emg2speech.bundles import Bundle
from emg2speech_export import cli as export
from emg2speech_export.bundling.assembly import write_bundle
from emg2speech_export.language.dictionaries import english
from emg2speech_export.language.language import Inherited
from emg2speech_export.language.sounds import SYMBOLS
from emg2speech_training.cli import main
from emg2speech_training.corpora.corpus import Corpus, Rig
from emg2speech_training.corpora.table import Utterance
from emg2speech_training.corpora.textgrids import Phone, write_phones
from emg2speech_training.words.voice_task import timed_rows
from tests.support import HELLO, fails, succeeds
from tests.word_models import word_checkpoint

# Each phone is a tone of its own pitch and length.
TONES = {"S": (4000, 0.08), "IY": (2400, 0.2), "N": (300, 0.08), "OW": (700, 0.2), "T": (5500, 0.06), "UW": (1300, 0.2)}
TINY = "epochs = 20\nbatch_frames = 500\nlearning_rate = 1e-2\n[model]\nwidth = 32\n"


def phones_of(text):
    return [label.rstrip("012") for word in text.split() for label in english()[word][0]]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sung")
    rng = np.random.default_rng(0)
    rows = []
    for index in range(24):
        text = " ".join(rng.choice(["see", "no", "two", "toe", "knee", "sue"], 3))
        labels = ["sil", *phones_of(text), "sil"]
        tones = [TONES.get(label, (0, 0.2)) for label in labels]
        pitches = np.concatenate([np.full(round(seconds * 16000), hz) for hz, seconds in tones])
        samples = 0.3 * np.sin(2 * np.pi * np.cumsum(pitches) / 16000) * (pitches > 0)
        soundfile.write(folder / f"{index}.wav", samples + 0.003 * rng.standard_normal(len(samples)), 16000)
        edges = np.cumsum([0, *(seconds for _, seconds in tones)]).tolist()
        write_phones(folder / f"{index}.TextGrid", [*map(Phone, edges, edges[1:], labels)])
        np.save(folder / f"{index}.npy", np.zeros((9, 1)))
        rows.append(Utterance(emg=f"{index}.npy", audio=f"{index}.wav", alignment=f"{index}.TextGrid", text=text))
    Corpus(folder, Rig(sample_rate_hz=600), rows).write()
    return folder


@pytest.mark.parametrize(("textgrids", "leeway_frames"), [(True, 1), (False, 3)])
def test_each_phone_gets_its_own_time(corpus, textgrids, leeway_frames):
    errors = []
    for row in timed_rows(Corpus.read(corpus), textgrids=textgrids):
        names = [SYMBOLS[symbol] for symbol in row.symbols]
        assert names == [*phones_of(row.utterance.text), "sil"]
        errors += [*(row.durations[:-1] - [TONES[name][1] * mel.FRAME_RATE_HZ for name in names[:-1]])]
    assert np.abs(errors).mean() < leeway_frames


def test_a_bundle_speaks_in_it_and_hands_it_on(corpus, tmp_path):
    (tmp_path / "tiny.toml").write_text(TINY)
    (tmp_path / "phrases.txt").write_text("see no\nno two")
    succeeds(main, "voice", corpus, "-o", tmp_path / "mine", "--recipe", tmp_path / "tiny.toml")
    word_checkpoint().save(tmp_path / "words.pt")
    options = [tmp_path / "words.pt", "-o", tmp_path / "a", "--phrases", tmp_path / "phrases.txt"]
    succeeds(export.main, *options, "--voice", tmp_path / "mine/best.pt", "--min-confidence", 0)
    synth = Synthesizer(tmp_path / "a")
    synth.warm_up()
    assert len(synth.synthesize(HELLO).samples)
    for word, vowel in (("tea", "IY"), ("so", "OW")):  # It never heard these words.
        samples = synth.say(f"two {word}").samples
        assert len(samples) / mel.SAMPLE_RATE_HZ == pytest.approx(0.65, abs=0.12)
        last = samples[round(0.38 * mel.SAMPLE_RATE_HZ) :][: mel.SAMPLE_RATE_HZ // 10]
        assert 10 * np.abs(np.fft.rfft(last)).argmax() == pytest.approx(TONES[vowel][0], rel=0.1)
    write_bundle(word_checkpoint(), None, tmp_path / "b", vocabulary=Inherited(Bundle.open(tmp_path / "a")))
    np.testing.assert_array_equal(Synthesizer(tmp_path / "b").say("two so").samples, samples)
    fails(export.main, *options, "--voice", tmp_path / "words.pt", saying="not the voice")


def test_a_corpus_with_no_audio_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((9, 1)))
    Corpus(tmp_path, Rig(sample_rate_hz=600), [Utterance(emg="a.npy", text="no")]).write()
    fails(main, "voice", tmp_path, "-o", tmp_path / "run", saying="has audio")
