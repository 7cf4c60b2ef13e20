"""PyTorch models, and their export to bundles."""
