"""Rewrite a convolutional graph to convolve tiles in a transform domain, with a third of the arithmetic."""
