"""What is kept on disk: atomic writes, the mark on our outputs, the cache, and the base of every stored schema."""

from emg2speech.storage.atomic import replacing
from emg2speech.storage.cache import Cache
from emg2speech.storage.ownership import MARK, refuse_foreign
from emg2speech.storage.schema import Count, Index, Positive, Schema, merged, parsed

__all__ = ["MARK", "Cache", "Count", "Index", "Positive", "Schema", "merged", "parsed", "refuse_foreign", "replacing"]
