"""SoniSpeech's ResNet-34 with group norm, from echo profiles to CTC scores at a sixteenth of their rate."""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor, nn

from emg2speech_export.models.config import check_sizes
from emg2speech_export.models.layers.carry import Carry, Frames


@dataclass(frozen=True, kw_only=True)
class ResNetConfig:
    family: Literal["resnet"] = "resnet"  # The kind of network.
    rows: int = 4  # Of a frame: one for each path from a speaker to a microphone. The corpus decides it.
    columns: int = 80  # The distances in each row. The preprocessing decides it.
    widths: tuple[int, ...] = (64, 128, 256, 512)  # The filters at each level. Each level halves the frame rate.
    blocks: tuple[int, ...] = (3, 4, 6, 3)  # The residual blocks at each level.
    groups: int = 32  # Of each group norm. It must divide every width.
    range_stride: int = 2  # The first convolution's stride over the distances.
    outputs: tuple[int, ...] = (1001,)  # The pieces of text, with CTC's blank. The targets decide it.

    def __post_init__(self) -> None:
        check_sizes(self.rows, self.columns, *self.widths, *self.blocks, self.groups, self.range_stride, *self.outputs)
        if not 0 < len(self.widths) == len(self.blocks) or any(width % self.groups for width in self.widths):
            raise ValueError("each of blocks needs a width, and groups must divide every width")

    @property
    def time_reduction(self) -> int:
        return 1 << len(self.widths)


def _normed(inputs: int, width: int, kernel: int, stride: int | tuple[int, int], groups: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, width, kernel, stride, kernel // 2, bias=False), nn.GroupNorm(groups, width))


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, groups: int) -> None:
        super().__init__()
        self.first = _normed(inputs, width, 3, stride, groups)
        self.second = _normed(width, width, 3, 1, groups)
        self.skip = _normed(inputs, width, 1, stride, groups) if stride > 1 else nn.Identity()
        # A block that starts near its skip lets CTC find the alignment much sooner.
        nn.init.constant_(self.second.get_parameter("1.weight"), 0.1)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = (self.second(self.first(x).relu()) + self.skip(x)).relu()
        return result


class ResNet(nn.Module):
    def __init__(self, config: ResNetConfig) -> None:
        super().__init__()
        self.config = config
        inputs = config.widths[0]
        self.stem = _normed(config.rows, inputs, 7, (2, config.range_stride), config.groups)
        self.blocks = nn.Sequential()
        for level, (width, count) in enumerate(zip(config.widths, config.blocks, strict=True)):
            for index in range(count):
                self.blocks.append(BasicBlock(inputs, width, 2 if level and not index else 1, config.groups))
                inputs = width
        self.head = nn.Linear(inputs, config.outputs[0])

    def forward(self, profiles: Frames, carry: Carry) -> Frames:
        """From (batch, time, paths, bins). Group norm spans the utterance, so there is no mask and no stream."""
        x = self.blocks(self.stem(profiles.values.transpose(1, 2)).relu())
        return Frames.of(self.head(x.mean(3).transpose(1, 2)).log_softmax(2))
