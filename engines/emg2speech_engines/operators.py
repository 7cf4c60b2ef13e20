"""The custom ONNX operators, each as a function of standard operators.

A graph holds one node for each use. A runtime with no plugin for it inlines the function.
"""

DOMAIN = "emg2speech"
OPSET = 20
# Attention handles this many queries at a time, so its cost is frames * (window + QUERY_BLOCK).
QUERY_BLOCK = 32
# Finite, so that a query with no real key gives a number and not NaN.
MASKED_LOGIT = -1e9

_HEADER = f'<domain: "{DOMAIN}", opset_import: ["" : {OPSET}]>'

# The loop's body reshapes nothing: TensorRT-RTX fails on that in fp16 graphs.
_SCAN_BY_LOOP = """
    step_t = Transpose <perm = [1, 0, 2]> (step)
    drive_t = Transpose <perm = [1, 0, 2]> (drive)
    b_t = Transpose <perm = [1, 0, 2]> (b)
    c_t = Transpose <perm = [1, 0, 2]> (c)
    steps = Unsqueeze (step_t, two)
    drives = Unsqueeze (drive_t, two)
    writers = Unsqueeze (b_t, three)
    readers = Unsqueeze (c_t, two)
    last, reads = Scan (state, steps, drives, writers, readers) <
        num_scan_inputs = 4,
        body = recurrence (before, step_i, drive_i, writer, reader) => (after, read_i) {
            exponent = Mul (step_i, a)
            decay = Exp (exponent)
            kept = Mul (decay, before)
            written = Mul (writer, drive_i)
            after = Add (kept, written)
            read_i = MatMul (reader, after)
        }
    >
    read_t = Squeeze (reads, two)
    read = Transpose <perm = [1, 0, 2]> (read_t)
"""

# After pass i, `sums` holds what the last 2^i frames wrote to the state, and `span` the sum of their steps.
# Carrying the steps in place of the decays halves the memory that a pass moves.
_DOUBLING_START = """
    zero = Constant <value_ints = [0]> ()
    time_axis = Constant <value_ints = [1]> ()
    time = Shape <start = 1, end = 2> (x)
    span0 = Unsqueeze (step, two)
    drives = Unsqueeze (drive, two)
    writers = Unsqueeze (b, three)
    sums0 = Mul (writers, drives)
"""
_DOUBLING_PASS = """
    pads{i} = Constant <value = int64[8] {{0, {reach}, 0, 0, 0, 0, 0, 0}}> ()
    padded_sums{i} = Pad (sums{i}, pads{i})
    padded_span{i} = Pad (span{i}, pads{i})
    earlier_sums{i} = Slice (padded_sums{i}, zero, time, time_axis)
    earlier_span{i} = Slice (padded_span{i}, zero, time, time_axis)
    exponent{i} = Mul (span{i}, a)
    decay{i} = Exp (exponent{i})
    kept{i} = Mul (decay{i}, earlier_sums{i})
    sums{next} = Add (sums{i}, kept{i})
    span{next} = Add (span{i}, earlier_span{i})
"""
_DOUBLING_END = """
    exponent = Mul (span{i}, a)
    decay = Exp (exponent)
    first = Unsqueeze (state, time_axis)
    kept = Mul (decay, first)
    states = Add (sums{i}, kept)
    last_frame = Sub (time, time_axis)
    last_states = Gather <axis = 1> (states, last_frame)
    last = Squeeze (last_states, time_axis)
    readers = Unsqueeze (c, three)
    reads = Mul (states, readers)
    read = ReduceSum <keepdims = 0> (reads, two)
"""


def _selective_scan(recurrence: str) -> str:
    """x, dt, z: (batch, time, inner). b, c: (batch, time, states). a: (states, inner). d: (inner).

    state: (batch, states, inner). `recurrence` turns `step` and `drive` into `read` and `last`.
    """
    return f"""{_HEADER}
SelectiveScan <lyric> (x, dt, a, b, c, d, z, state) => (y, last) {{
    two = Constant <value_ints = [2]> ()
    three = Constant <value_ints = [3]> ()
    step = Softplus (dt)
    drive = Mul (step, x)
    {recurrence}
    skip = Mul (x, d)
    total = Add (read, skip)

    lyric_int = Constant <value_int: int = @lyric> ()
    is_lyric = CastLike (lyric_int, z)
    one = Constant <value_float = 1.0> ()
    is_silu = Sub (one, is_lyric)
    magnitude = Abs (z)
    sigmoid = Sigmoid (z)
    lyric_part = Mul (magnitude, is_lyric)
    silu_part = Mul (sigmoid, is_silu)
    factor = Add (lyric_part, silu_part)
    gate = Mul (z, factor)
    y = Mul (total, gate)
}}"""


def loop_free_scan(longest: int) -> str:
    """The scan for up to `longest` frames, as a logarithmic number of passes over all of them.

    On a GPU each turn of a loop is a launch that waits for the one before.
    """
    count = (longest - 1).bit_length()
    passes = [_DOUBLING_PASS.format(i=i, next=i + 1, reach=2**i) for i in range(count)]
    return _selective_scan("".join([_DOUBLING_START, *passes, _DOUBLING_END.format(i=count)]))


SELECTIVE_SCAN = _selective_scan(_SCAN_BY_LOOP)

# q: (batch, time, heads, size). k, v: (batch, time + left + right, groups, size). mask: the keys' first two
# axes. table: (heads, left + right + 1, size). Query i attends to keys i to i + left + right, with the logit
# scale * q.k + q.table[key - query]. The softmax runs in fp32 whatever the inputs' type.
WINDOWED_ATTENTION = f"""{_HEADER}
WindowedAttention <left, right, scale> (q, k, v, mask, table) => (y) {{
    zero = Constant <value_ints = [0]> ()
    one = Constant <value_ints = [1]> ()
    two = Constant <value_ints = [2]> ()
    rest = Constant <value_ints = [-1]> ()
    largest_block = Constant <value_ints = [{QUERY_BLOCK}]> ()
    masked = Constant <value_float = {MASKED_LOGIT:.1f}> ()
    left_frames = Constant <value_int: int = @left> ()
    right_frames = Constant <value_int: int = @right> ()
    scale_float = Constant <value_float: float = @scale> ()
    batch = Shape <start = 0, end = 1> (q)
    time = Shape <start = 1, end = 2> (q)
    heads = Shape <start = 2, end = 3> (q)
    size = Shape <start = 3, end = 4> (q)
    groups = Shape <start = 2, end = 3> (k)
    share = Div (heads, groups)
    context = Add (left_frames, right_frames)
    block = Min (time, largest_block)
    span = Add (block, context)
    last_query = Sub (time, one)
    last_key = Add (last_query, context)
    full_blocks = Div (last_query, block)
    blocks = Add (full_blocks, one)
    padded_time = Mul (blocks, block)

    # Positions past the end repeat the last one. Only surplus queries, which are cut off, read them.
    start = Constant <value_int = 0> ()
    stride = Constant <value_int = 1> ()
    padded_time_0d = Squeeze (padded_time)
    block_0d = Squeeze (block)
    span_0d = Squeeze (span)
    firsts = Range (start, padded_time_0d, block_0d)
    first = Unsqueeze (firsts, one)
    query_offsets = Range (start, block_0d, stride)
    key_offsets = Range (start, span_0d, stride)
    any_query = Add (first, query_offsets)
    any_key = Add (first, key_offsets)
    query_index = Min (any_query, last_query)
    key_index = Min (any_key, last_key)

    q_t = Transpose <perm = [0, 2, 1, 3]> (q)
    k_t = Transpose <perm = [0, 2, 1, 3]> (k)
    v_t = Transpose <perm = [0, 2, 1, 3]> (v)
    q_blocks = Gather <axis = 2> (q_t, query_index)
    k_blocks = Gather <axis = 2> (k_t, key_index)
    v_blocks = Gather <axis = 2> (v_t, key_index)
    grouped = Concat <axis = 0> (batch, groups, share, blocks, block, rest)
    queries = Reshape (q_blocks, grouped)
    keys = Unsqueeze (k_blocks, two)
    values = Unsqueeze (v_blocks, two)
    scale_like = CastLike (scale_float, q)
    scaled = Mul (queries, scale_like)
    keys_t = Transpose <perm = [0, 1, 2, 3, 5, 4]> (keys)
    content = MatMul (scaled, keys_t)
    content32 = Cast <to = 1> (content)

    # Rows one longer than the span shift by one when read back at the span's length: a band matrix.
    flat_shape = Concat <axis = 0> (batch, heads, padded_time, size)
    q_flat = Reshape (q_blocks, flat_shape)
    table_t = Transpose <perm = [0, 2, 1]> (table)
    relative = MatMul (q_flat, table_t)
    relative32 = Cast <to = 1> (relative)
    pads = Concat <axis = 0> (zero, zero, zero, zero, zero, zero, zero, block)
    padded = Pad (relative32, pads, masked)
    rows_shape = Concat <axis = 0> (batch, heads, blocks, rest)
    rows = Reshape (padded, rows_shape)
    cells = Mul (block, span)
    band_rows = Slice (rows, zero, cells, rest)
    band = Reshape (band_rows, grouped)

    mask32 = Cast <to = 1> (mask)
    unit = Constant <value_float = 1.0> ()
    missing = Sub (unit, mask32)
    penalty = Mul (missing, masked)
    penalty_blocks = Gather <axis = 1> (penalty, key_index)
    penalty_shape = Concat <axis = 0> (batch, one, one, blocks, one, span)
    absent = Reshape (penalty_blocks, penalty_shape)

    windowed = Add (content32, band)
    logits = Add (windowed, absent)
    weights32 = Softmax <axis = -1> (logits)
    weights = CastLike (weights32, v)
    mixed = MatMul (weights, values)
    mixed_flat = Reshape (mixed, flat_shape)
    y_t = Slice (mixed_flat, zero, time, two)
    y = Transpose <perm = [0, 2, 1, 3]> (y_t)
}}"""

FUNCTIONS = {"SelectiveScan": SELECTIVE_SCAN, "WindowedAttention": WINDOWED_ATTENTION}
