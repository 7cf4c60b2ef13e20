"""The CUDA driver, without PyTorch."""
