"""Speech units from text alone: a voice says it, a speech model listens, and clusters name what it hears."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy.cluster import vq
from tqdm import tqdm

from emg2speech import mel
from emg2speech.arrays import Float32, Indices
from emg2speech.bundles import Clusters
from emg2speech_training.ctc.speech_model import SpeechModel
from emg2speech_training.errors import CorpusError, TrainingError
from emg2speech_training.loop.array_cache import cached_arrays, read_array
from emg2speech_training.simulator.narrator import Narrator

_MOST_CLUSTERED_FRAMES = 60_000
_PROVING_TEXTS = 20


class Speech:
    """What the voice and the speech model make of each text. They are loaded only if the cache lacks one."""

    def __init__(self, clusters: Clusters, cache: Path) -> None:
        self._clusters = clusters
        self._cache = cache
        self._paths: dict[str, Path] = {}  # Finding one checks its whole file, and every batch reads from it.

    def read(self, text: str, name: str) -> Any:
        """The "mel", or the speech model's "features" at its own frame rate."""
        if text not in self._paths:
            key = [text, self._clusters.voice, self._clusters.speech_model, self._clusters.layer]
            self._paths[text] = cached_arrays(self._cache, key, lambda: self._compute(text))
        return read_array(self._paths[text], name)

    def centres(self, texts: Sequence[str]) -> Float32:
        """By k-means, on an even share of each text's frames."""
        rng = np.random.default_rng(0)
        share = math.ceil(_MOST_CLUSTERED_FRAMES / len(texts))
        bar = tqdm(texts, "Speaking the text", unit="sentence", leave=False, disable=None)
        frames = np.concatenate(
            [rng.permutation(self.read(text, "features"))[:share] for text in bar], dtype=np.float32
        )
        if len(frames) < 2 * self._clusters.count:
            raise CorpusError(f"There is too little text for {self._clusters.count} clusters.")
        centres: Float32 = vq.kmeans2(frames, self._clusters.count, 20, minit="++", rng=rng)[0]
        return centres

    def require_fit(self, centres: Float32, texts: Sequence[str], name: str) -> None:
        """Centres from this speech model lie nearer to its frames than the frames' own mean does."""
        frames = np.concatenate([self.read(text, "features") for text in texts[:_PROVING_TEXTS]], dtype=np.float32)
        same_width = frames.shape[1] == centres.shape[1]
        if not same_width or np.square(vq.vq(frames, centres)[1]).mean() > frames.var(axis=0).sum():
            raise TrainingError(
                f"The centres in {name} were not fitted to layer {self._clusters.layer} of "
                f"{self._clusters.speech_model}. Name their speech_model and layer in the recipe's [clusters]."
            )

    def units(self, text: str, centres: Float32) -> tuple[Indices, Indices]:
        """Without repeats, and how many frames each lasted."""
        nearest = vq.vq(self.read(text, "features").astype(np.float32), centres)[0].astype(np.int64)
        starts = np.flatnonzero(np.diff(nearest, prepend=-1))
        return nearest[starts], np.diff(starts, append=len(nearest))

    def _compute(self, text: str) -> dict[str, Any]:
        audio = self._voice.speak(text)[0]
        return {"mel": mel.log_mel(audio.samples), "features": self._listener.layers(audio)[-1]}

    @cached_property
    def _voice(self) -> Narrator:
        return Narrator(self._clusters.voice, steady=True)

    @cached_property
    def _listener(self) -> SpeechModel:
        return SpeechModel(self._clusters.speech_model, self._clusters.layer)
