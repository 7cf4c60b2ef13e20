"""One PyTorch definition of each layer, for training, whole recordings and streams."""
