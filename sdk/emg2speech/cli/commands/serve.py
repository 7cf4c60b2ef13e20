"""`emg2speech serve`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from emg2speech.cli.commands.options import engine_option, input_options, port_option, threads_option
from emg2speech.command import PATH, reporting_errors

if TYPE_CHECKING:
    from emg2speech.recordings import InputOptions


@click.command(short_help="Serve a model, with a page to speak from.")
@port_option
@click.option("--host", default="127.0.0.1", show_default=True, help="Any other address needs EMG2SPEECH_TOKEN.")
@click.option("--source", metavar="lsl[:NAME]", help="The amplifier that the page listens to.")
@click.option("--allow-host", "hosts", multiple=True, metavar="NAME", help="A name by which clients reach this server.")
@click.option("--allow-origin", "origins", multiple=True, metavar="URL", help="Another site whose pages may call it.")
@click.option("--certificate", type=PATH, metavar="PEM", help="Serve HTTPS, with this certificate and its key.")
@click.option("--max-streams", type=click.IntRange(1, 1024), default=16, show_default=True, metavar="N")
@input_options
@engine_option
@threads_option
@reporting_errors(extra="serve")
def serve(
    port: int,
    host: str,
    source: str | None,
    hosts: tuple[str, ...],
    origins: tuple[str, ...],
    certificate: Path | None,
    max_streams: int,
    model: str | None,
    options: "InputOptions",
    engine: str,
    threads: int | None,
) -> None:
    """Serve a model over HTTP and WebSocket, with a page to speak from.

    --channels, --rate, --units and --mains describe the --source.

    \b
    Examples:
      emg2speech serve --model demo
      emg2speech serve --model my-voice --source lsl --port 8080
    """
    from emg2speech.cli.default_model import model_for
    from emg2speech.server import Access, Amplifier, Limits, create_app, listen, run

    if not source and any(value is not None for value in options.values()):
        raise click.ClickException("--channels, --rate, --units and --mains describe an amplifier. Give --source too.")
    access = Access(hosts=hosts, origins=origins)
    with listen(host, port, access) as listener:
        app = create_app(
            model or model_for(None),
            engine=engine,
            threads=threads,
            access=access,
            limits=Limits(streams=max_streams),
            amplifier=Amplifier(source, options) if source else None,
        )
        run(app, listener, certificate=certificate)
