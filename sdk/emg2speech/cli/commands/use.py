"""`emg2speech use`"""

import click

from emg2speech.command import reporting_errors, show


@click.command()
@click.argument("bundle", required=False)
@click.option("--forget", is_flag=True, help="Go back to having no chosen model.")
@reporting_errors()
def use(bundle: str | None, forget: bool) -> None:
    """Choose the default model, or show it.

    Without --model, a command takes $EMG2SPEECH_MODEL; else the demo, if the recording's sidecar says that it
    was simulated; else the bundle chosen here.
    """
    from emg2speech.cli import default_model

    if forget:
        if bundle:
            raise click.UsageError("Give a bundle or --forget, not both.")
        default_model.forget()
    chosen = default_model.remember(bundle) if bundle else default_model.remembered()
    show(f"Using {chosen}" if chosen else "No model is chosen. Choose one with: emg2speech use BUNDLE")
