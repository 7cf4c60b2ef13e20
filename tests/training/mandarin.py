"""A simulated corpus whose text is in Mandarin characters: python -m tests.training.mandarin FOLDER SENTENCES

An English voice reads a respelling of each character, with no tones. So this tests the script, and not the language.
"""

import itertools
import random
import sys
from dataclasses import replace
from pathlib import Path

import msgspec

from emg2speech_training.corpora.corpus import Corpus
from emg2speech_training.simulator.simulate import simulate

SOUNDS = {
    "今天": "jean tyen",
    "明天": "ming tyen",
    "现在": "shen zai",
    "我": "waw",
    "你": "knee",
    "他": "tah",
    "妈妈": "mama",
    "要": "yow",
    "想": "shyang",
    "不要": "boo yow",
    "喝水": "huh shway",
    "喝茶": "huh chah",
    "吃饭": "chur fahn",
    "看书": "kahn shoe",
    "回家": "hway jah",
}
SLOTS = [["今天", "明天", "现在"], ["我", "你", "他", "妈妈"], ["要", "想", "不要"], [*SOUNDS][10:]]
TEST_SHARE = 0.2


def write_corpus(folder, count):
    sentences = random.Random(0).sample(list(itertools.product(*SLOTS)), count)
    simulate([" ".join(SOUNDS[word] for word in words) for words in sentences], folder)
    corpus = Corpus.read(folder)
    rows = []
    for index, (row, words) in enumerate(zip(corpus.utterances, sentences, strict=True)):
        text = f"{words[0]}\N{FULLWIDTH COMMA}{''.join(words[1:])}。"
        rows.append(msgspec.structs.replace(row, text=text, split="test" if index < TEST_SHARE * count else "train"))
    replace(corpus, rig=msgspec.structs.replace(corpus.rig, language="zh-CN"), utterances=rows).write()
    return folder


if __name__ == "__main__":
    write_corpus(Path(sys.argv[1]), int(sys.argv[2]))
