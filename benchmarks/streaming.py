"""Live speed of full-size causal CGS-ETS with the light vocoder: delay, a long stream, and many streams. Linux only."""

import resource
import tempfile
import time
from pathlib import Path

import click
import numpy as np

from benchmarks import subjects
from emg2speech import Synthesizer


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def push_times(push, chunk_samples, seconds, *, paced=False):
    """The seconds that each push took, for those that made sound."""
    emg = subjects.recording(60)
    times = []
    started = time.perf_counter()
    for sample in range(0, round(1000 * seconds), chunk_samples):
        if paced:
            time.sleep(max(0, started + sample / 1000 - time.perf_counter()))
        before = time.perf_counter()
        if len(push(emg[sample % len(emg) :][:chunk_samples]).samples):
            times.append(time.perf_counter() - before)
    return 1000 * np.array(times)


@click.command(help=__doc__)
@click.option("--model", help="Another bundle to measure.")
@click.option("--minutes", default=60, help="Of the long stream, which runs as fast as it can.")
@click.option("--bundles", type=click.Path(path_type=Path), help="Keep the exported bundle in this folder.")
def main(model, minutes, bundles):
    print(subjects.machine())
    with tempfile.TemporaryDirectory() as scratch:
        synth = Synthesizer(model or subjects.light_bundle(bundles or Path(scratch)))
        synth.warm_up()

    delay = 1000 * synth.latency_seconds
    median, worst = np.percentile(push_times(synth.stream().push, 1, 30, paced=True), [50, 99])
    print(f"Single samples in real time: delay {delay:.1f} ms; compute {median:.1f} ms, p99 {worst:.1f} ms")
    print(f"  Muscle to sound: {delay + worst:.1f} ms")

    streams = [synth.stream() for _ in range(8)]
    for chunk in (25, 100):
        times = push_times(lambda emg: synth.push_many(streams, [emg] * len(streams))[0], chunk, 10)
        print(f"Eight streams, {chunk} ms chunks: {np.median(times):.1f} ms, p99 {np.percentile(times, 99):.1f} ms")

    stream = synth.stream()
    for minute in range(1, minutes + 1):
        times = push_times(stream.push, 100, 60)
        if minute in (1, minutes) or minute % 20 == 0:
            print(
                f"Minute {minute}, 100 ms chunks: {np.median(times):.1f} ms a chunk, {resident_megabytes():.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    main()
