"""Mamba's selective scan. See `operators.SELECTIVE_SCAN` for the tensors."""

import triton
import triton.language as tl

from emg2speech_engines.kernels.launch import Launch, Length

_TILE = 2048  # Time steps * states * channels that one program holds in registers.
_CHANNELS = 8
_MOST_STEPS = 32


def plan(*, batch: int, time: Length, a_shape: tuple[int, ...], lyric: bool) -> Launch:
    states, inner = a_shape
    block_n = triton.next_power_of_2(states)
    return Launch(
        kernel=selective_scan,
        grid=(triton.cdiv(inner, _CHANNELS), batch, 1),
        scalars=(time,),
        constants={
            "LYRIC": lyric,
            "INNER": inner,
            "STATES": states,
            "BLOCK_T": min(_MOST_STEPS, max(1, _TILE // (block_n * _CHANNELS))),
            "BLOCK_N": block_n,
            "BLOCK_D": _CHANNELS,
        },
        aligned=("x_ptr", "dt_ptr", "z_ptr", "y_ptr"),
    )


@triton.jit
def _then(
    first_decay: tl.tensor, first_drive: tl.tensor, decay: tl.tensor, drive: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    return first_decay * decay, first_drive * decay + drive


@triton.jit
def selective_scan(
    x_ptr: tl.tensor,
    dt_ptr: tl.tensor,
    a_ptr: tl.tensor,
    b_ptr: tl.tensor,
    c_ptr: tl.tensor,
    d_ptr: tl.tensor,
    z_ptr: tl.tensor,
    state_ptr: tl.tensor,
    time: tl.int32,
    y_ptr: tl.tensor,
    last_ptr: tl.tensor,
    LYRIC: tl.constexpr,
    INNER: tl.constexpr,
    STATES: tl.constexpr,
    BLOCK_T: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_D: tl.constexpr,
) -> None:
    """A program owns a few channels. It scans BLOCK_T steps in parallel, so it seldom waits for memory."""
    row = tl.program_id(1).to(tl.int64)
    steps = tl.arange(0, BLOCK_T)
    n = tl.arange(0, BLOCK_N)
    channel = tl.program_id(0) * BLOCK_D + tl.arange(0, BLOCK_D)
    cell = n[:, None] * INNER + channel
    is_cell = (n < STATES)[:, None] & (channel < INNER)
    a = tl.load(a_ptr + cell, is_cell, 0).to(tl.float32)
    d = tl.load(d_ptr + channel, channel < INNER, 0).to(tl.float32)
    state = tl.load(state_ptr + row * STATES * INNER + cell, is_cell, 0).to(tl.float32)

    start = 0
    while start < time:  # Triton 3.6's interpreter cannot loop over range(time).
        frame = (row * time + start + steps)[:, None]
        is_frame = (start + steps < time)[:, None]
        wide = frame * INNER + channel
        is_wide = is_frame & (channel < INNER)
        narrow = frame * STATES + n
        is_narrow = is_frame & (n < STATES)
        x = tl.load(x_ptr + wide, is_wide, 0).to(tl.float32)
        dt = tl.load(dt_ptr + wide, is_wide, 0).to(tl.float32)
        z = tl.load(z_ptr + wide, is_wide, 0).to(tl.float32)
        b = tl.load(b_ptr + narrow, is_narrow, 0).to(tl.float32)
        c = tl.load(c_ptr + narrow, is_narrow, 0).to(tl.float32)

        # Softplus. The series keeps the digits that 1 + small would lose, and Mamba's steps are small.
        small = tl.exp(-tl.abs(dt))
        log1p = tl.where(small < 0.01, small * (1 - small * (0.5 - small / 3)), tl.log(1 + small))
        # A step of zero leaves the state alone, so the tile's last row is the state after the last real step.
        step = tl.where(is_frame, tl.maximum(dt, 0) + log1p, 0)
        terms = (tl.exp(step[:, None, :] * a[None, :, :]), (step * x)[:, None, :] * b[:, :, None])
        decay, drive = tl.associative_scan(terms, 0, _then)
        states = decay * state[None, :, :] + drive
        state = tl.sum(tl.where((steps == BLOCK_T - 1)[:, None, None], states, 0), 0)

        gate = z * tl.abs(z) if LYRIC else z * tl.sigmoid(z)
        tl.store(y_ptr + wide, (tl.sum(states * c[:, :, None], 1) + d * x) * gate, is_wide)
        start += BLOCK_T
    tl.store(last_ptr + row * STATES * INNER + cell, state, is_cell)
