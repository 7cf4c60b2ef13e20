"""Triton kernels of the custom operators. One source serves the TensorRT plugins and PyTorch on CUDA."""
