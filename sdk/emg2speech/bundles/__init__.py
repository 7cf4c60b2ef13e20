"""A bundle: its manifest's schema, its files, and its description in words."""

from emg2speech.bundles.bundle import DEMO, Bundle, sha256
from emg2speech.bundles.description import describe, describe_input
from emg2speech.bundles.heads import SILENCE, Head, head_columns, numbered
from emg2speech.bundles.hub import HUB_PREFIX, HubName, hub_client
from emg2speech.bundles.latency import latency_seconds, stream_obstacle
from emg2speech.bundles.manifest import (
    FORMAT_VERSION,
    LONGEST_LABEL,
    MANIFEST,
    Clusters,
    Confidence,
    Lexicon,
    Manifest,
    Rescoring,
    Voice,
    WidePass,
)
from emg2speech.bundles.stages import Output, Stage, Stateful, Whole, Windowed
from emg2speech.bundles.variants import (
    GraphVariant,
    Greedy,
    GriffinLim,
    HostVariant,
    Portable,
    Relabel,
    SinglePass,
    Spread,
    TensorRt,
    Variant,
)

__all__ = [
    "DEMO",
    "FORMAT_VERSION",
    "HUB_PREFIX",
    "LONGEST_LABEL",
    "MANIFEST",
    "SILENCE",
    "Bundle",
    "Clusters",
    "Confidence",
    "GraphVariant",
    "Greedy",
    "GriffinLim",
    "Head",
    "HostVariant",
    "HubName",
    "Lexicon",
    "Manifest",
    "Output",
    "Portable",
    "Relabel",
    "Rescoring",
    "SinglePass",
    "Spread",
    "Stage",
    "Stateful",
    "TensorRt",
    "Variant",
    "Voice",
    "Whole",
    "WidePass",
    "Windowed",
    "describe",
    "describe_input",
    "head_columns",
    "hub_client",
    "latency_seconds",
    "numbered",
    "sha256",
    "stream_obstacle",
]
