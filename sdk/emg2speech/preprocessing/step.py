"""The base of the filters, framings and scalings."""

from emg2speech.storage import Schema


class Step(Schema, frozen=True, tag_field="step"):
    """One step of preprocessing."""
