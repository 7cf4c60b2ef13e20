"""What is kept on disk: atomic writes, the mark on our outputs, the cache, users' text, and the base of schemas."""

from emg2speech.storage.atomic import replacing, write_all, write_whole
from emg2speech.storage.cache import Cache
from emg2speech.storage.ownership import MARK, refuse_foreign
from emg2speech.storage.schema import Count, Index, Positive, Schema, merged, parsed
from emg2speech.storage.text import inert_cell, read_lines

__all__ = [
    "MARK",
    "Cache",
    "Count",
    "Index",
    "Positive",
    "Schema",
    "inert_cell",
    "merged",
    "parsed",
    "read_lines",
    "refuse_foreign",
    "replacing",
    "write_all",
    "write_whole",
]
