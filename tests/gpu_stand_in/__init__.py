"""A GPU in host memory: the CUDA driver and TensorRT as far as we call them, computing with ONNX Runtime."""
