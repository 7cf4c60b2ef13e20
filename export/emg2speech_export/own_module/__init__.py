"""Exporting a user's own `nn.Module`."""
