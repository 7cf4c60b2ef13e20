"""A corpus in Mandarin characters, from training to its character errors."""

import json
import re
import shutil

import numpy as np
import pytest

from emg2speech import Recognizer
from emg2speech.bundles import Bundle
from emg2speech_export import cli as export
from emg2speech_training.cli import main
from emg2speech_training.corpora.corpus import Corpus
from emg2speech_training.corpora.table import Utterance
from emg2speech_training.ctc.pieces import Pieces
from emg2speech_training.errors import TrainingError
from emg2speech_training.evaluation.recognition import Listener, count_errors, is_looping
from tests.support import ROOT, fails, succeeds
from tests.training.mandarin import write_corpus

# The manual's recipe, with more steps an epoch for a tiny corpus.
(WRITER,) = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/evaluation.md").read_text("utf-8"), re.DOTALL)
WRITER = WRITER.replace("batch_frames = 400", "batch_frames = 200")
SPEAKER = 'base = "filter-bank"\nepochs = 2'


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("mandarin") / "普通话", 5)


def trained(corpus, recipe, folder):
    (folder / "recipe.toml").write_text(recipe)
    succeeds(main, "fit", corpus, "-o", folder / "run", "--recipe", folder / "recipe.toml")
    succeeds(export.main, folder / "run/best.pt", "-o", folder / "bundle")
    return folder / "bundle"


def evaluated(bundle, corpus, *options):
    succeeds(main, "evaluate", bundle, corpus, "-o", bundle.parent, *options)
    return json.loads((bundle.parent / "results.json").read_text("utf-8"))["evaluations"][0]


def test_a_model_learns_to_write_characters(corpus, tmp_path):
    # The validation row is a second take of a training sentence, so the best epoch is one that has learned them.
    corpus = shutil.copytree(corpus, tmp_path / "corpus")
    rows = Corpus.read(corpus).utterances
    shutil.copy(corpus / rows[-1].emg, corpus / "again.npy")
    lines = [f"{row.emg},train,{row.text}," for row in rows] + [f"again.npy,validation,{rows[-1].text},again"]
    (corpus / "utterances.csv").write_text("\n".join(["emg,split,text,sentence", *lines]), "utf-8")

    bundle = trained(corpus, WRITER, tmp_path)
    assert set(Bundle.open(bundle).manifest.heads[0].symbols) == {
        "",
        *filter(str.isalpha, "".join(r.text for r in rows)),
    }
    found = evaluated(bundle, corpus, "--split", "train")
    assert set(found["error_rates"]) == {"text_cer", "text_ser"}
    assert found["error_rates"]["text_cer"]["mean"] < 0.2
    assert Recognizer(bundle).transcribe(corpus / rows[0].emg) == found["rows"][0]["written"]


def test_a_model_speaks_and_whisper_listens_for_chinese(corpus, tmp_path):
    bundle = trained(corpus, SPEAKER, tmp_path)
    found = evaluated(bundle, corpus, "--recognizer", "openai/whisper-tiny")
    (row,) = found["rows"]
    assert set(found["error_rates"]) == {"cer"}
    assert row["errors"]["cer"][1] == sum(map(str.isalpha, row["text"]))
    assert row["text"] in (tmp_path / "report.html").read_text("utf-8")

    unstated = shutil.copytree(corpus, tmp_path / "unstated")
    (unstated / "corpus.json").write_text('{"sample_rate_hz": 1000}')
    fails(main, "evaluate", bundle, unstated, "-o", tmp_path, saying='"language"')


def test_whisper_takes_any_name_of_mandarin_and_refuses_an_unknown_language():
    assert Listener("openai/whisper-tiny", "cmn").errors("喝水", "喝茶") == {"cer": (1, 2)}
    with pytest.raises(TrainingError, match="does not know"):
        Listener("openai/whisper-tiny", "klingon")


def test_either_script_and_either_width_is_right():
    assert count_errors("妈妈要吃饭。", "媽媽 要吃飯!", "zh-CN") == {"cer": (0, 5)}
    assert count_errors("看\N{FULLWIDTH LATIN CAPITAL LETTER A}书", "看a书", "Mandarin") == {"cer": (0, 3)}
    assert count_errors("我要喝水", "我要喝茶", "en") == {"cer": (1, 4)}


def test_a_loop_of_characters_is_caught():
    assert is_looping("我要喝水", "我要" * 10)
    assert not is_looping("我要喝水", "我想要喝一点儿水")


def test_spaces_and_commas_do_not_make_another_sentence():
    texts = ["今天\N{FULLWIDTH COMMA}我要喝水。", "今天 我 要 喝水", "今天我要喝水"]
    assert len({Utterance(emg="", text=text).key for text in texts}) == 1
    assert Utterance(emg="", text="A nice cream.").key != Utterance(emg="", text="An ice cream.").key


def test_there_may_be_more_characters_than_pieces():
    characters = np.array([chr(0x4E00 + index) for index in range(1200)])
    texts = ["".join(row) for row in characters.reshape(-1, 10)]
    pieces = Pieces.learn(texts, 1000)
    assert [pieces.symbols[index] for index in pieces(texts[0])] == [*texts[0]]


def test_an_english_voice_does_not_read_chinese(tmp_path):
    (tmp_path / "text.txt").write_text("我要喝水。", "utf-8")
    fails(main, "simulate", "--text", tmp_path / "text.txt", "-o", tmp_path / "corpus", saying="cannot read")
