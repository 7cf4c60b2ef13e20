"""Open what the command line names, and run a session between them."""

import sys
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from emg2speech.cli.default_model import model_for
from emg2speech.cli.jobs import Job, check_outputs
from emg2speech.cli.live import sinks, terminal
from emg2speech.cli.live.file_sink import to_file
from emg2speech.cli.live.session import Session
from emg2speech.cli.live.sources import LslInlet, RawInput, Replay, Source
from emg2speech.cli.pipes import PIPE
from emg2speech.command import log
from emg2speech.errors import RecordingError
from emg2speech.recordings import InputOptions, Recording, with_settings
from emg2speech.runtime import load_pipeline
from emg2speech.synthesizer import Synthesizer


def speak_live(
    source: str,
    output: str | None,
    *,
    model: str | None,
    engine: str,
    threads: int | None,
    options: InputOptions,
    sample_format: str,
    device: str | None,
    gate: bool | None,
    overwrite: bool,
) -> None:
    is_lsl = source == "lsl" or source.startswith("lsl:")
    file = None if is_lsl or source == "-" else Path(source)
    if output:
        check_outputs([Job(file or PIPE, Path(output))], overwrite=overwrite)
    pipeline = load_pipeline(model or model_for(file), engine=engine, threads=threads)
    with Synthesizer.from_pipeline(pipeline) as synth:
        synth.warm_up()
        opened: Source
        if file:
            opened = Replay(pipeline.feed(Recording.load(file, **options)))
        elif is_lsl:
            opened = LslInlet(source.removeprefix("lsl").removeprefix(":") or None, options.get("channels"))
        elif options.get("channels") is not None:
            raise RecordingError("Raw samples do not say how many channels they have. Send only the model's.")
        else:
            opened = RawInput(sys.stdin.fileno(), synth.input.channels, sample_format)
        if gate is None:  # A file is a record, so by default it holds exactly what `synth` would write.
            gate = output in (None, "-")
        session = Session(synth, opened, pipeline.feed(with_settings(opened.about, options)), gate=gate)
        streams = synth.latency_seconds is not None
        with terminal.stop_request() as stop:
            sink: AbstractContextManager[sinks.Sink]
            if output is None:
                sink = sinks.to_speakers(device, steady=streams, stopped=stop.is_set)
            else:
                sink = sinks.to_standard_output() if output == "-" else to_file(Path(output))
            with sink as out, terminal.keyboard() as keys, terminal.status_line() as show:
                manner = (
                    f"{1000 * synth.latency_seconds:.0f} ms behind" if synth.latency_seconds else "a phrase at a time"
                )
                log(
                    f"Listening. {synth.name} speaks {manner}, on {synth.engine.name}. Press m to mute, Ctrl-C to stop."
                )
                session.run(out, stopped=stop.is_set, keys=keys, show=show)
        with suppress(OSError):  # The terminal may have been closed.
            log(f"Stopped, after {out.underruns()} underruns and {session.lost_samples} lost samples.")
