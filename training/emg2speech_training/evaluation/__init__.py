"""Measuring bundles on a corpus, as the papers do."""
