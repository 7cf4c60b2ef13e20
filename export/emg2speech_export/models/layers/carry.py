"""How a layer sees the frames around its input: zeros in a single pass, its own state in a stream."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn import functional


@dataclass(frozen=True)
class Frames:
    """A sequence as (batch, time, features) or (batch, features, time), with time on `axis`.

    `mask` has one feature, which is 1 on real frames and 0 on padding. In a stream, a layer that looks
    ahead answers late, and `lag` counts by how many frames.
    """

    values: Tensor
    mask: Tensor
    axis: int = 1
    lag: int = 0

    @classmethod
    def of(cls, values: Tensor, mask: Tensor | None = None) -> "Frames":
        """From (batch, time, ...) values and a (batch, time) mask."""
        return cls(values, (values.new_ones(values.shape[:2]) if mask is None else mask).unsqueeze(2))

    def map(self, function: Callable[[Tensor], Tensor]) -> "Frames":
        return replace(self, values=function(self.values))

    def masked(self) -> Tensor:
        return self.values * self.mask.to(self.values.dtype)

    def transposed(self) -> "Frames":
        return Frames(self.values.transpose(1, 2), self.mask.transpose(1, 2), 3 - self.axis, self.lag)

    def repeated_mask(self, times: int) -> Tensor:
        """The mask at `times` the rate, as (batch, 1, time)."""
        return self.mask.flatten(1).unsqueeze(2).expand(-1, -1, times).flatten(1).unsqueeze(1)


class Carry:
    """A single pass over whole sequences. It keeps nothing and nothing lags."""

    streaming = False

    def read(self, owner: nn.Module, name: str, like: Tensor, shape: tuple[int, ...]) -> Tensor:
        """What the last step wrote. Zeros are always a valid start."""
        return like.new_zeros(shape)

    def write(self, owner: nn.Module, name: str, value: Tensor) -> None:
        pass

    def extend(self, owner: nn.Module, name: str, x: Tensor, axis: int, left: int, right: int = 0) -> Tensor:
        """`x` with context, so that output i can read positions i to i + left + right."""
        return functional.pad(x, [0, 0] * (x.ndim - 1 - axis) + [left, right])

    def delay(self, owner: nn.Module, name: str, x: Tensor, axis: int, frames: int) -> Tensor:
        return x

    def previous(self, owner: nn.Module, name: str, x: Tensor) -> Tensor:
        """For each frame of (batch, time, ...), the one before it."""
        return self.extend(owner, name, x, 1, 1).narrow(1, 0, x.shape[1])

    def add(self, owner: nn.Module, name: str, a: Frames, b: Frames) -> Frames:
        """The sum of two paths, of which the earlier waits for the later."""
        early, late = (a, b) if a.lag <= b.lag else (b, a)
        waited = self.delay(owner, name, early.values, early.axis, late.lag - early.lag)
        return replace(late, values=waited + late.values)


class StreamCarry(Carry):
    """One step of a stream. It reads `state` and fills `next_state`, both keyed by module path."""

    streaming = True

    def __init__(self, model: nn.Module, state: Mapping[str, Tensor]) -> None:
        self._paths = {id(module): path for path, module in model.named_modules()}
        self._state = state
        self.next_state: dict[str, Tensor] = {}

    def _key(self, owner: nn.Module, name: str) -> str:
        return f"{self._paths[id(owner)]}.{name}".lstrip(".")

    def read(self, owner: nn.Module, name: str, like: Tensor, shape: tuple[int, ...]) -> Tensor:
        return self._state[self._key(owner, name)].to(like.dtype) if self._state else like.new_zeros(shape)

    def write(self, owner: nn.Module, name: str, value: Tensor) -> None:
        self.next_state[self._key(owner, name)] = value

    def extend(self, owner: nn.Module, name: str, x: Tensor, axis: int, left: int, right: int = 0) -> Tensor:
        kept = left + right
        if kept == 0:
            return x
        shape = (*x.shape[:axis], kept, *x.shape[axis + 1 :])
        extended = torch.cat([self.read(owner, name, x, shape), x], axis)
        self.write(owner, name, extended.narrow(axis, x.shape[axis], kept))
        return extended

    def delay(self, owner: nn.Module, name: str, x: Tensor, axis: int, frames: int) -> Tensor:
        return self.extend(owner, name, x, axis, frames).narrow(axis, 0, x.shape[axis]) if frames else x
