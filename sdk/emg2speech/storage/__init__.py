"""What is kept on disk: atomic writes, the cache, and the base of every stored schema."""

from emg2speech.storage.atomic import replacing
from emg2speech.storage.cache import Cache
from emg2speech.storage.schema import Count, Index, Positive, Schema, merged, parsed

__all__ = ["Cache", "Count", "Index", "Positive", "Schema", "merged", "parsed", "replacing"]
