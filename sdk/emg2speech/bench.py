"""`emg2speech bench`: how fast a bundle runs on each engine of this machine."""

import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import TypeVar

import msgspec
import numpy as np

from emg2speech import echoes
from emg2speech.backends.choice import ENGINES, load_pipeline
from emg2speech.bundle import Bundle
from emg2speech.command import one_line
from emg2speech.conditioning import model_input, rate_hz_of, samples_of
from emg2speech.errors import Emg2SpeechError
from emg2speech.pipeline import Pipeline
from emg2speech.preprocessing import EchoProfiles
from emg2speech.recording import Recording
from emg2speech.runners import run_all
from emg2speech.stream import Stream
from emg2speech_engines import child
from emg2speech_engines.graph import GraphError

CHUNK_SECONDS = 0.02
_ROUNDS = 3
_Result = TypeVar("_Result")


class Result(msgspec.Struct, kw_only=True):
    """As `--json` prints it. A real-time factor is seconds of compute for each second of the recording."""

    engine: str
    error: str | None = None
    load_seconds: float | None = None
    real_time_factor: float | None = None
    stages: dict[str, float] = {}  # Each one's part of that factor.
    first_audio_seconds: float | None = None
    chunk_milliseconds: dict[str, float] = {}  # By percentile, if it streams.
    peak_megabytes: float | None = None


def bench(model: str, engines: Sequence[str], threads: int, seconds: float, recording: str) -> Iterator[Result]:
    Bundle.open(model)
    for engine in engines or ENGINES:
        try:
            yield child.call(_measure_or_fail, model, engine, threads, seconds, recording)
        except GraphError as error:
            yield Result(engine=engine, error=one_line(error))


def table(results: Sequence[Result]) -> str:
    columns = [_cells(result) for result in results if not result.error]
    names = list(dict.fromkeys(name for column in columns for name in column))
    lines = [f"{name:32}" + "".join(f"{column.get(name, ''):>12}" for column in columns) for name in names]
    return "\n".join([*lines, *(f"{result.engine}: {result.error}" for result in results if result.error)])


def _cells(result: Result) -> dict[str, str]:
    values = {
        "Load (s)": result.load_seconds,
        "Real-time factor": result.real_time_factor,
        **{f"  {name}": factor for name, factor in result.stages.items()},
        "First audio (s)": result.first_audio_seconds,
        **{f"{1000 * CHUNK_SECONDS:g} ms chunk, {name} (ms)": ms for name, ms in result.chunk_milliseconds.items()},
        "Peak memory (MB)": result.peak_megabytes,
    }
    return {"": result.engine} | {name: f"{float(f'{value:.3g}'):g}" for name, value in values.items() if value}


def _measure(model: str, engine: str, threads: int, seconds: float, path: str) -> Result:
    started = time.perf_counter()
    with closing(load_pipeline(model, engine, threads)) as pipeline:
        pipeline.warm_up()
        result, spec = Result(engine=engine, load_seconds=time.perf_counter() - started), pipeline.input
        recording = Recording.load(path) if path else _synthetic(pipeline, seconds)
        frames, cost = _timed(partial(model_input, recording, spec, pipeline.preprocessing, model=model))
        duration = len(frames) / pipeline.preprocessing.frame_rate_hz(spec)
        result.stages, values = {"preprocessing": cost / duration}, frames[None]
        for step in pipeline.steps:
            if values is not None:
                values, cost = _timed(lambda: _on_host(run_all(step.runner, values)))  # noqa: B023
                result.stages[step.stage.name] = cost / duration
        result.real_time_factor = sum(result.stages.values())
        if pipeline.gives("audio"):
            result.first_audio_seconds = result.real_time_factor * duration
            if pipeline.latency_seconds:
                result.first_audio_seconds, result.chunk_milliseconds = _streamed(pipeline, recording)
    if sys.platform != "win32":
        import resource

        result.peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
            1e3 if sys.platform == "linux" else 1e6
        )
    return result


def _streamed(pipeline: Pipeline, recording: Recording) -> tuple[float | None, dict[str, float]]:
    """The first audio is timed from the first sample, as if the chunks came in real time."""
    stream, samples = Stream(pipeline, recording), samples_of(recording, pipeline.input, pipeline.name)
    size, first, costs = round(CHUNK_SECONDS * rate_hz_of(recording, pipeline.input, pipeline.name)), None, []
    for start in range(0, len(samples), size):
        started = time.perf_counter()
        spoke = len(stream.push(samples[start : start + size]).samples)
        costs.append(time.perf_counter() - started)
        first = first or (len(costs) * CHUNK_SECONDS + costs[-1] if spoke else None)
    return first, {f"p{share}": 1000 * float(np.percentile(costs, share)) for share in (50, 90, 99)}


def _synthetic(pipeline: Pipeline, seconds: float) -> Recording:
    """Bursts of noise at the usual amplitude, and a sonar's chirps."""
    spec, framing, rng = pipeline.input, pipeline.preprocessing.framing, np.random.default_rng(0)
    times = np.arange(round(seconds * spec.sample_rate_hz))[:, None] / spec.sample_rate_hz
    effort = (spec.amplitude or 1) * (1.2 + np.sin(25 * times + rng.uniform(0, 2 * np.pi, spec.channels)))
    samples = effort * rng.standard_normal(effort.shape)
    if isinstance(framing, EchoProfiles):
        for band in framing.bands_hz:
            samples += 10 * np.resize(echoes.chirp(band, framing.period, spec.sample_rate_hz), times.shape)
    return Recording(samples)


def _on_host(frames: _Result) -> _Result:
    """Copying waits for a GPU to finish."""
    return frames if frames is None else np.asarray(frames)  # type: ignore[return-value]


def _timed(run: Callable[[], _Result]) -> tuple[_Result, float]:
    costs = []
    for _ in range(_ROUNDS):
        started, result = time.perf_counter(), run()
        costs.append(time.perf_counter() - started)
    return result, statistics.median(costs)


def _measure_or_fail(model: str, engine: str, threads: int, seconds: float, recording: str) -> Result:
    try:
        return _measure(model, engine, threads, seconds, recording)
    except Emg2SpeechError as error:
        return Result(engine=engine, error=one_line(error))
