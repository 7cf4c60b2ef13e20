"""A neural language model reorders the search's sentences, and does no more."""

import msgspec
import numpy as np
import pytest
import tokenizers
import torch
import transformers

from emg2speech import BundleError
from emg2speech.runtime import Search, TokenTree
from emg2speech_export.errors import ExportError
from emg2speech_export.language.language import Language
from tests.word_models import HEAD, scores_for

FAVOURITE = "I see too."
UNSAYABLE = "I see zebras."
HEARD = scores_for("AY S IY T UW", sureness=9)


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    """A tiny Llama that knows two sentences."""
    folder = tmp_path_factory.mktemp("llama")
    pieces = tokenizers.ByteLevelBPETokenizer()
    pieces.train_from_iterator([FAVOURITE, UNSAYABLE] * 2, special_tokens=["<s>"], show_progress=False)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer, bos_token="<s>")
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=len(tokenizer), **sizes))
    rows = torch.tensor([tokenizer.encode(f"<s>{text}") for text in (FAVOURITE, UNSAYABLE, UNSAYABLE)])
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(30):
        optimizer.zero_grad()
        model(rows, labels=rows).loss.backward()
        optimizer.step()
    tokenizer.save_pretrained(folder)
    model.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def written(taught, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rescored")
    (folder / "words.txt").write_text("i eye see sea to too two")
    return Language(vocabulary=folder / "words.txt", rescorer=str(taught)).write(folder, [HEAD], print), folder


def test_it_chooses_among_the_sentences_found(written):
    lexicon, folder = written
    plain = Search(msgspec.structs.replace(lexicon, rescoring=None), HEAD, folder).transcript(HEARD, 50)
    search = Search(lexicon, HEAD, folder)
    search.warm_up()
    found = search.transcript(HEARD, 50)
    assert plain.text != "i see too"
    assert found.text == "i see too" == " ".join(word.text for word in found.words)
    assert found.text in plain.alternatives
    assert search.transcript(scores_for("S IY", sureness=9), 50).text in ("see", "sea")


def test_a_sentence_too_long_for_it_keeps_its_order(written):
    lexicon, folder = written
    scores = scores_for("S IY AY " * 320, frames=1)
    plain = Search(msgspec.structs.replace(lexicon, rescoring=None), HEAD, folder)
    assert Search(lexicon, HEAD, folder).sentences(scores)[0].cost == plain.sentences(scores)[0].cost


def test_tokens_of_another_lexicon_are_refused(written):
    lexicon, folder = written
    (folder / "other.json").write_text('{"start": 0, "stop": [1], "words": {}}')
    rescoring = msgspec.structs.replace(lexicon.rescoring, tokens="other.json")
    with pytest.raises(BundleError, match="not made from the lexicon"):
        Search(msgspec.structs.replace(lexicon, rescoring=rescoring), HEAD, folder)


def test_a_folder_with_no_model_is_refused(written, tmp_path):
    with pytest.raises(ExportError, match="causal language model"):
        Language(vocabulary=written[1] / "words.txt", rescorer=str(tmp_path)).write(tmp_path, [HEAD], print)


def test_a_token_sees_only_its_own_sentence():
    tree = TokenTree()
    tree.add([9, 5, 6])
    tree.add([9, 7])
    inputs = tree.inputs()
    assert [inputs["tokens"][row].tolist() for row in inputs["sees"]] == [[9], [9, 5], [9, 5, 6], [9, 7]]
    assert tree.costs(np.array([-100, -1, -2, -4], np.float32)).tolist() == [3, 4]
