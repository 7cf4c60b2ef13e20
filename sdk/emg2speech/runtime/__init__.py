"""A bundle loaded on an engine, and a recording's way through it."""

from emg2speech.runtime.backends import BACKENDS
from emg2speech.runtime.backends.check import Check
from emg2speech.runtime.backends.fixed_sizes import fixed_sizes, longest, sizes_in
from emg2speech.runtime.backends.plain import cpu_runner
from emg2speech.runtime.backends.tensorrt.climb import Progress, climb
from emg2speech.runtime.choice import load_pipeline
from emg2speech.runtime.outputs import Outputs
from emg2speech.runtime.pipeline import EngineChoice, LoadedStage, Pipeline
from emg2speech.runtime.variants import runner_on
from emg2speech.runtime.words.alignment import Aligner
from emg2speech.runtime.words.graphs import Pronunciations, Spelling, read_pronunciations, search_graph
from emg2speech.runtime.words.ngrams import END, NEVER, START, Gram, Ngrams
from emg2speech.runtime.words.rescoring import Tokens, TokenTree
from emg2speech.runtime.words.search import Search
from emg2speech.runtime.words.speaking import Piper, Speaker, VoiceSettings, words_of
from emg2speech.runtime.words.transcript import Transcript, Word

__all__ = [
    "BACKENDS",
    "END",
    "NEVER",
    "START",
    "Aligner",
    "Check",
    "EngineChoice",
    "Gram",
    "LoadedStage",
    "Ngrams",
    "Outputs",
    "Pipeline",
    "Piper",
    "Progress",
    "Pronunciations",
    "Search",
    "Speaker",
    "Spelling",
    "TokenTree",
    "Tokens",
    "Transcript",
    "VoiceSettings",
    "Word",
    "climb",
    "cpu_runner",
    "fixed_sizes",
    "load_pipeline",
    "longest",
    "read_pronunciations",
    "runner_on",
    "search_graph",
    "sizes_in",
    "words_of",
]
