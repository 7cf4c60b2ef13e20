"""The two operators as plain float64 loops, and inputs for them."""

import numpy as np
from scipy.special import expit, softmax


def scan_case(time, *, inner=20, states=8, batch=2):
    rng = np.random.default_rng(time)
    wide = (batch, time, inner)
    narrow = (batch, time, states)
    shapes = (wide, wide, (states, inner), narrow, narrow, (inner,), wide, (batch, states, inner))
    x, dt, a, *rest = (rng.standard_normal(shape, np.float32) for shape in shapes)
    return [x, dt, -np.exp(a), *rest]


def scan_definition(*inputs, lyric):
    x, dt, a, b, c, d, z, state = (value.astype(np.float64) for value in inputs)
    y = d * x
    for t in range(x.shape[1]):
        step = np.logaddexp(0, dt[:, t, None])
        state = np.exp(step * a) * state + step * b[:, t, :, None] * x[:, t, None]
        y[:, t] += (c[:, t, :, None] * state).sum(axis=1)
    return y * z * (np.abs(z) if lyric else expit(z)), state


def attention_case(time, left, right, *, heads=4, groups=2, size=6, batch=2):
    rng = np.random.default_rng(time)
    keys = (batch, time + left + right, groups, size)
    shapes = ((batch, time, heads, size), keys, keys, (heads, left + right + 1, size))
    q, k, v, table = (rng.standard_normal(shape, np.float32) for shape in shapes)
    mask = (rng.random(keys[:2]) < 0.8).astype(np.float32)
    mask[0, left] = 1
    return [q, k, v, mask, table / np.float32(size**0.5)]


def attention_definition(*inputs, scale):
    """Also says which queries have a real key. The others may give any finite value."""
    q, k, v, mask, table = (value.astype(np.float64) for value in inputs)
    out = np.zeros_like(q)
    defined = np.zeros(q.shape[:2], bool)
    for row, time, head in np.ndindex(*q.shape[:3]):
        group = head // (q.shape[2] // k.shape[2])
        offsets = np.flatnonzero(mask[row, time : time + table.shape[1]])
        if len(offsets):
            logits = (scale * k[row, time + offsets, group] + table[head, offsets]) @ q[row, time, head]
            out[row, time, head] = softmax(logits) @ v[row, time + offsets, group]
            defined[row, time] = True
    return out, defined
