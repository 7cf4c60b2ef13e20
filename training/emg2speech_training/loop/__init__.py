"""The training loop, and what it needs of each kind of model."""
