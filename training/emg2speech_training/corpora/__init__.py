"""Corpora: our own layout, and those of the published data sets."""
