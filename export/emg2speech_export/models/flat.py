"""A model over `Frames` as a function of plain tensors, with all its state in one."""

import math

import torch
from torch import Tensor, nn

from emg2speech_export.models.layers.carry import Carry, Frames, StreamCarry


class PlainPass(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input: Tensor, mask: Tensor | None = None) -> tuple[Tensor]:
        return (self.model(Frames.of(input, mask), Carry()).values,)


class StreamStep(nn.Module):
    def __init__(self, model: nn.Module, frame_shape: tuple[int, ...]) -> None:
        super().__init__()
        self.model = model
        stream = StreamCarry(model, {})
        one_frame = next(model.parameters()).new_zeros(1, 1, *frame_shape)
        with torch.no_grad():
            self.delay_frames: int = model(Frames.of(one_frame), stream).lag
        self._shapes = {name: tuple(value.shape[1:]) for name, value in stream.next_state.items()}
        self._sizes = [math.prod(shape) for shape in self._shapes.values()]
        self.state_size = sum(self._sizes)

    def forward(self, input: Tensor, mask: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        parts = zip(self._shapes.items(), state.split(self._sizes, dim=1), strict=True)
        stream = StreamCarry(self.model, {name: part.unflatten(1, shape) for (name, shape), part in parts})
        out = self.model(Frames.of(input, mask), stream).values
        next_parts = [stream.next_state[name].flatten(1).to(state.dtype) for name in self._shapes]
        return out, torch.cat(next_parts, dim=1)
