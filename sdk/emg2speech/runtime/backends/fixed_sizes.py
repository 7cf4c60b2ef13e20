"""The lengths that a GPU runs a stage at. Fixed shapes allow CUDA graphs, and input is split or padded to fit."""

from collections.abc import Iterable, Mapping

from emg2speech.bundles import Manifest, SinglePass, Stage, Whole, Windowed

# Each is at most half again as long as the last. Five seconds are 430 frames.
_UTTERANCE = (64, 96, 144, 224, 320, 448, 576, 768)
# Shorter than the bundle's check input, so that each must carry state to pass.
_STATEFUL = _UTTERANCE[:-2]
# For a recording that is too long for a single pass.
_LONG_RECORDING = (144, 448)
# A stream cannot be padded. A chunk of up to 8 frames (93 ms) is one launch, and of up to 16 at most two.
_LIVE = (*range(1, 9), 16, 32)

Sizes = Mapping[str, tuple[int, ...]]  # By the file of each graph. They are empty if it cannot be padded.


def fixed_sizes(stage: Stage, *, files: bool, live: bool) -> Sizes:
    """For a stage that serves whole `files`, `live` streams, or both."""
    main = stage.portable.file
    if isinstance(stage, Whole):
        return {main: _up_to(stage.max_frames) if stage.causal else ()}
    if isinstance(stage, Windowed):
        sizes = list(_UTTERANCE)
        # The largest holds the context with a third to spare.
        while 2 * sizes[-1] < 3 * (stage.left_frames + stage.right_frames):
            sizes.append(3 * sizes[-1] // 2)
        return {main: tuple(sizes)}
    if not files:
        return {main: _LIVE}
    chunks = _LIVE if live else ()
    # Flushing the delay would cost as much as that many more frames.
    single = stage.find(SinglePass)
    if single:
        return {main: chunks + _LONG_RECORDING, single.file: _UTTERANCE}
    return {main: chunks + _STATEFUL}


def _up_to(most: int) -> tuple[int, ...]:
    """Few utterances are longer than the usual lengths, so past those they double."""
    sizes = list(_UTTERANCE)
    while sizes[-1] < most:
        sizes.append(2 * sizes[-1])
    return ending_at(sizes, most)


def ending_at(sizes: Iterable[int], most: int) -> tuple[int, ...]:
    return (*(size for size in sizes if size < most), most)


def sizes_in(manifest: Manifest, stage: Stage) -> Sizes:
    """`stage` is one of the manifest's, or the streaming form of one."""
    return fixed_sizes(stage, files=stage in manifest.stages, live=manifest.preprocessing.causal)


def longest(stage: Stage, sizes: tuple[int, ...]) -> int:
    return stage.max_frames if isinstance(stage, Whole) else sizes[-1]
