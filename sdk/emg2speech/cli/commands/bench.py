"""`emg2speech bench`"""

import json
import sys

import click

from emg2speech.cli.commands.options import json_option, threads_option
from emg2speech.command import reporting_errors, show


@click.command()
@click.argument("bundle")
@click.option("--engine", "engines", multiple=True, metavar="NAME", help="Give it once for each.  [default: all]")
@click.option("--seconds", type=click.FloatRange(0.1, 600), default=5.0, show_default=True, help="Of synthetic input.")
@click.option("--recording", default="", metavar="FILE", help="In its place. A unit model needs real speech.")
@threads_option
@json_option
@reporting_errors()
def bench(
    bundle: str, engines: tuple[str, ...], seconds: float, recording: str, threads: int | None, as_json: bool
) -> None:
    """Time BUNDLE on each engine, stage by stage.

    \b
    Example:
      emg2speech bench demo --engine cpu --json
    """
    import msgspec

    from emg2speech.cli import timing

    results = list(timing.timings(bundle, engines, threads=threads, seconds=seconds, path=recording))
    show("\n".join(map(json.dumps, msgspec.to_builtins(results))) if as_json else timing.table(results))
    failures = [bool(result.error) for result in results]
    # Unless engines are named, some are expected to be missing.
    sys.exit(any(failures) if engines else all(failures))
