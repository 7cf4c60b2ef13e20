"""The layers that the models share. Each serves training, a single pass and a stream."""
