"""From a CTC encoder's scores to text."""

from collections.abc import Callable, Sequence

from emg2speech.arrays import Float32
from emg2speech.bundles import Bundle, head_columns
from emg2speech.errors import BundleError
from emg2speech.runners import greedy
from emg2speech.runtime.beam_search import BeamSearch
from emg2speech.runtime.pipeline import Pipeline

Writer = Callable[[Float32], str]


def writer_for(bundle: Bundle | None) -> Writer | None:
    """None if the model gives no text."""
    if bundle is None:
        return None
    manifest = bundle.manifest
    columns = head_columns(manifest.heads)
    symbols = {head.name: head.symbols for head in manifest.heads}
    if manifest.lexicon:
        search = BeamSearch(manifest.lexicon, symbols["phones"], bundle.folder)
        return lambda scores: search(scores[:, columns["phones"]])
    if "text" in symbols:
        return lambda scores: _spelled(symbols["text"], scores[:, columns["text"]])
    return None


def required_writer(pipeline: Pipeline) -> Writer:
    write = writer_for(pipeline.bundle)
    if write is None:
        remedy = "Export it with --lexicon and --language-model" if pipeline.gives("scores") else "Use it with synth"
        raise BundleError(f"{pipeline.name} gives no text. {remedy}.")
    return write


def _spelled(pieces: Sequence[str], scores: Float32) -> str:
    text = "".join(pieces[index] for index in greedy(scores))
    return " ".join(text.split())
