"""Run whichever probes a corpus allows, and come to a verdict."""

from dataclasses import dataclass

from tabulate import tabulate

from emg2speech.storage import MARK
from emg2speech_training.corpora.corpus import Corpus
from emg2speech_training.errors import CorpusError
from emg2speech_training.probe.chance import AgainstChance
from emg2speech_training.probe.gestures import Clustering, cluster
from emg2speech_training.probe.layers import FEWEST_SENTENCES, LayerMap, map_layers, sentences_with_speech
from emg2speech_training.probe.signals import Signals
from emg2speech_training.probe.trials import FEWEST_REPEATS, Trials, find_trials

LEVEL = 0.01  # How often EMG that carries nothing may pass. The tests share it.


@dataclass(frozen=True)
class Findings:
    corpus: str
    carries_speech: bool
    layer_map: LayerMap | None
    clustering: Clustering | None
    generator: str = MARK

    @property
    def verdict(self) -> str:
        if self.carries_speech:
            return f"The EMG of {self.corpus} carries speech: it beats chance at the {LEVEL:.0%} level."
        return f"The EMG of {self.corpus} is no better than chance. Check the electrodes, or record more."

    def __str__(self) -> str:
        notes = []
        lines = []
        if found := self.layer_map:
            notes.append(
                f"Power from {found.speech_model}: fitted on {found.training_sentences} sentences, and measured on "
                f"{found.held_out_sentences}. The log-mel spectrogram gives r = {found.mel:.3f}."
            )
            lines.append(_line(f"Correlation at the best layer, {found.best_layer}", found.best))
            lines += [_line(f"- channel {name}", figure) for name, figure in found.channels.items()]
        if clusters := self.clustering:
            notes.append(f"Clusters: {clusters.trials} trials of {len(clusters.labels)} {clusters.kind}.")
            lines.append(_line("Share clustered rightly, by power", clusters.power))
            lines.append(_line("Share clustered rightly, by covariance", clusters.covariance))
            lines.append(_line("Share nearest to their own mean", clusters.nearest_mean))
        table = tabulate(lines, ["", "Found", "Chance", "p"], "plain", floatfmt=("", ".3f", ".3f", ".4f"))
        return "\n".join([*notes, table, self.verdict])


def probe(
    corpus: Corpus, *, mode: str | None, speech_model: str | None, minutes: float
) -> tuple[Findings, Trials | None]:
    """With the trials that it clustered. It never reads a test row, since its findings may choose a layer."""
    rows = [row for row in corpus.utterances if row.split != "test"]
    mode = mode or ("voiced" if any(row.mode == "voiced" for row in rows) else "silent")
    rows = [row for row in rows if row.mode == mode]
    if not rows:
        raise CorpusError(f"{corpus.folder} has no {mode} rows outside the test split.")
    signals = Signals(corpus, rows)
    trials = find_trials(signals, rows)
    clustering = cluster(trials) if trials else None
    speech = sentences_with_speech(signals, rows, minutes) if speech_model else {}
    layer_map = map_layers(signals, speech, speech_model) if speech_model and len(speech) >= FEWEST_SENTENCES else None

    tests = [layer_map.best] if layer_map else []
    if clustering:
        tests.append(clustering.nearest_mean)
    if not tests:
        raise CorpusError(
            f"{corpus.folder} has nothing to probe in its {mode} rows. It needs {FEWEST_SENTENCES} sentences with "
            f"audio and a speech model, or TextGrids, or two texts that are each on {FEWEST_REPEATS} rows."
        )
    carries_speech = min(test.p_value for test in tests) <= LEVEL / len(tests)
    return Findings(corpus.folder.resolve().name, carries_speech, layer_map, clustering), trials


def _line(label: str, figure: AgainstChance) -> tuple[str, float, float, float]:
    return label, figure.value, figure.chance, figure.p_value
