"""Windowed attention with an online softmax. See `operators.WINDOWED_ATTENTION` for the tensors."""

import triton
import triton.language as tl

from emg2speech_engines.kernels.launch import Launch, Length

_BLOCK = 16  # The smallest tile of a tensor core.
_WIDEST_PART = 32  # Of a head. More fp32 features at once would spill registers.


def plan(*, batch: int, time: Length, groups: int, table_shape: tuple[int, ...], scale: float) -> Launch:
    heads, window, size = table_shape
    width = max(_BLOCK, triton.next_power_of_2(size))
    return Launch(
        kernel=windowed_attention,
        grid=((time + (_BLOCK - 1)) // _BLOCK, heads, batch),
        scalars=(time,),
        constants={
            "SCALE": scale,
            "WINDOW": window,
            "HEADS": heads,
            "GROUPS": groups,
            "SIZE": size,
            "BLOCK": _BLOCK,
            "BLOCK_D": width,
            "PART": min(width, _WIDEST_PART),
        },
        aligned=("q_ptr", "k_ptr", "v_ptr", "table_ptr", "y_ptr"),
    )


@triton.jit
def windowed_attention(
    q_ptr: tl.tensor,
    k_ptr: tl.tensor,
    v_ptr: tl.tensor,
    mask_ptr: tl.tensor,
    table_ptr: tl.tensor,
    time: tl.int32,
    y_ptr: tl.tensor,
    SCALE: tl.constexpr,
    WINDOW: tl.constexpr,
    HEADS: tl.constexpr,
    GROUPS: tl.constexpr,
    SIZE: tl.constexpr,
    BLOCK: tl.constexpr,
    BLOCK_D: tl.constexpr,
    PART: tl.constexpr,
) -> None:
    """A program owns BLOCK queries of one head, and visits only the keys in their windows."""
    first = tl.program_id(0) * BLOCK
    head = tl.program_id(1)
    row = tl.program_id(2).to(tl.int64)
    lane = tl.arange(0, BLOCK)
    feature = tl.arange(0, BLOCK_D)
    keys = time + WINDOW - 1
    own = ((row * time + first + lane)[:, None] * HEADS + head) * SIZE
    is_own = (first + lane < time)[:, None]
    diagonal = lane[None, :] - lane[:, None]

    largest = tl.full((BLOCK,), -1e30, tl.float32)
    total = tl.zeros((BLOCK,), tl.float32)
    mixed = tl.zeros((BLOCK, BLOCK_D), tl.float32)
    earlier = tl.zeros((BLOCK, BLOCK), tl.float32)
    for offset in tl.range(0, WINDOW + BLOCK - 1, BLOCK, num_stages=1):
        key = first + offset + lane
        distance = offset + lane
        theirs = ((row * keys + key)[:, None] * GROUPS + head // (HEADS // GROUPS)) * SIZE
        entries = (head * WINDOW + distance)[:, None] * SIZE
        v = tl.load(v_ptr + theirs + feature, (key < keys)[:, None] & (feature < SIZE), 0)
        valid = tl.load(mask_ptr + row * keys + key, key < keys, 0) != 0

        # tf32x3 keeps fp32 inputs on the tensor cores at nearly full precision. It does not affect fp16.
        content = tl.zeros((BLOCK, BLOCK), tl.float32)
        current = tl.zeros((BLOCK, BLOCK), tl.float32)
        for start in tl.range(0, SIZE, PART, num_stages=1):
            part = start + tl.arange(0, PART)
            q = tl.load(q_ptr + own + part, is_own & (part < SIZE), 0)
            k = tl.load(k_ptr + theirs + part, (key < keys)[:, None] & (part < SIZE), 0)
            table = tl.load(table_ptr + entries + part, (distance < WINDOW)[:, None] & (part < SIZE), 0)
            content += tl.dot(q, tl.trans(k), input_precision="tf32x3")
            current += tl.dot(q, tl.trans(table), input_precision="tf32x3")

        # A tile's distances are in this block of the table above its diagonal, and in the last block below it.
        by_distance = tl.where(lane[:, None] + lane[None, :] < BLOCK, current, earlier)
        relative = tl.gather(by_distance, (diagonal + BLOCK) % BLOCK, 1)
        earlier = current
        logits = SCALE * content + relative
        seen = valid[None, :] & (offset + diagonal >= 0) & (offset + diagonal < WINDOW)

        new_largest = tl.maximum(largest, tl.max(tl.where(seen, logits, -1e30), 1))
        weights = tl.exp(tl.where(seen, logits - new_largest[:, None], -1e30))
        shrink = tl.exp(largest - new_largest)
        total = total * shrink + tl.sum(weights, 1)
        mixed = mixed * shrink[:, None] + tl.dot(weights.to(v.dtype), v, input_precision="tf32x3")
        largest = new_largest
    tl.store(y_ptr + own + feature, mixed / tl.maximum(total, 1e-30)[:, None], is_own & (feature < SIZE))
