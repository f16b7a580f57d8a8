"""For each demonstration entry, a function that launches any of its variants and compares with NumPy.

Sizes are no multiple of a tile, and take several rounds of each loop. Whatever is summed or multiplied
is a small integer or a power of two, which float holds exactly in any order, so those results must be exact.
"""

import math

import numpy as np

from .formats import ROUNDOFF, accumulator, rounded

# For the element-wise kernels, which take any geometry.
N = 5003
GRID = 3
BLOCK = 96


def _sigmoid(x):
    return 1 / (1 + np.exp(-x))


def _silu(x):
    return x * _sigmoid(x)


def _gelu(x):
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


UNARY = {
    "Relu": lambda x: np.maximum(x, 0),
    "Relu6": lambda x: np.clip(x, 0, 6),
    "LeakyRelu": lambda x: np.where(x < 0, 0.01 * x, x),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "Sigmoid": _sigmoid,
    "Tanh": np.tanh,
    "Silu": _silu,
    "Gelu": _gelu,
    "Softplus": lambda x: np.logaddexp(0, x),
    "Abs": np.abs,
    "Square": np.square,
    "Sqrt": np.sqrt,
    "Exp": np.exp,
    "Log": np.log,
}
BINARY = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Min": np.minimum,
    "Max": np.maximum,
    "Gated<Sigmoid>": lambda a, b: _sigmoid(a) * b,
    "Gated<Silu>": lambda a, b: _silu(a) * b,
    "Gated<Gelu>": lambda a, b: _gelu(a) * b,
}
IDENTITY = {"Add": 0.0, "Mul": 1.0, "Min": np.inf, "Max": -np.inf}
PADDING = {"Edge::zero": "constant", "Edge::clamp": "edge", "Edge::wrap": "wrap", "Edge::mirror": "symmetric"}


def _params(kernel, *names):
    """Return the values of these parameters of a variant, without the namespace `demo`."""
    return [_parse(kernel.params[name].replace("demo::", "")) for name in names]


def _parse(text):
    """Return a C++ integer or boolean as Python's, and any other text as it is."""
    if text.isdigit():
        return int(text)
    if text in ("true", "false"):
        return text == "true"
    return text


def _integers(rng, shape, most):
    """Return random whole numbers from -`most` to `most`, as float64."""
    return rng.integers(-most, most + 1, shape).astype(np.float64)


def _reals(rng, element):
    """Return random values on both sides of Relu6's bend, and a NaN, which every operator passes on."""
    values = rng.uniform(-7, 7, N)
    values[rng.integers(N)] = np.nan
    return rounded(values, element)


def _blocks(size, tile):
    return math.ceil(size / tile)


def _map(rig, kernel, function, inputs):
    """Check an element-wise kernel against `function`: on its vector path, and then on that for misaligned arrays."""
    [element] = _params(kernel, "T")
    with np.errstate(all="ignore"):
        wanted = function(*inputs)
    wanted = np.where(np.isinf(rounded(wanted, element)), rounded(wanted, element), wanted)  # __half overflows
    for shift in 0, 1:
        out = rig.blank(N, element, shift)
        rig.launch(kernel, GRID, BLOCK, *(rig.array(x, element, shift) for x in inputs), out, N)
        # One rounding, on top of a few units in the last place of float, which cancellation makes absolute.
        rig.compare(kernel, out.get(), wanted, f"shifted by {shift}", ROUNDOFF[element] + 1e-5, 1e-5)


def unary(rig, kernel, rng):
    element, op = _params(kernel, "T", "OP")
    _map(rig, kernel, UNARY[op], [_reals(rng, element)])


def binary(rig, kernel, rng):
    element, op = _params(kernel, "T", "OP")
    _map(rig, kernel, BINARY[op], [_reals(rng, element), _reals(rng, element)])


def axpy(rig, kernel, rng):
    [element] = _params(kernel, "T")
    x, y = _integers(rng, (2, N), 100)
    for shift in 0, 1:
        out = rig.array(y, element, shift)
        rig.launch(kernel, GRID, BLOCK, rig.array(x, element, shift), out, -1.25, N)
        rig.compare(kernel, out.get(), rounded(-1.25 * x + y, element), f"shifted by {shift}")


def cast(rig, kernel, rng):
    source, target = _params(kernel, "FROM", "TO")
    x = _reals(rng, source)
    x[:6] = rounded([np.inf, -np.inf, 1e5, 1e-6, 1 + 2**-8, 1 + 2**-11], source)  # limits and ties
    for shift in 0, 1:
        y = rig.blank(N, target, shift)
        rig.launch(kernel, GRID, BLOCK, rig.array(x, source, shift), y, N)
        rig.compare(kernel, y.get(), rounded(x, target), f"shifted by {shift}")


def block_sum(rig, kernel, rng):
    element, block = _params(kernel, "T", "BLOCK")
    x = rng.integers(1, 100, 50_021)  # none is 0, so that none can go missing unnoticed
    for grid in 1, 5:
        out = rig.blank(grid, accumulator(element))
        rig.launch(kernel, grid, block, rig.array(x, element), out, x.size)
        rig.compare(kernel, [out.get().sum()], [x.sum()], f"grid {grid}")


def _rows(rng, op, cols, element):
    """Return six rows to reduce or scan: rising, falling and level, each above and below zero."""
    if op == "Add":
        return _integers(rng, (6, cols), 8)
    if op == "Mul":
        return rng.choice([1, -1, 2, 0.5], (6, cols), p=[0.48, 0.48, 0.02, 0.02])
    trend = np.outer([1, -1, 0, 1, -1, 0], np.linspace(-20, 20, cols))
    return rounded(trend + np.repeat([30, -30], 3)[:, None] + rng.uniform(-4, 4, (6, cols)), element)


def row_reduce(rig, kernel, rng):
    element, op, block = _params(kernel, "T", "OP", "BLOCK")
    for cols in 0, 7, 4999:
        x = _rows(rng, op, cols, element)
        out = rig.blank(6, accumulator(element))
        rig.launch(kernel, len(x), block, rig.array(x, element), out, cols)
        rig.compare(kernel, out.get(), BINARY[op].reduce(x, axis=1, initial=IDENTITY[op]), f"{cols} columns")


def row_scan(rig, kernel, rng):
    element, op, block, exclusive = _params(kernel, "T", "OP", "BLOCK", "EXCLUSIVE")
    for cols in 7, 701:
        x = _rows(rng, op, cols, element)
        y = rig.blank((6, cols), element)
        wanted = BINARY[op].accumulate(x, axis=1)
        if exclusive:
            wanted = np.insert(wanted[:, :-1], 0, IDENTITY[op], axis=1)
        rig.launch(kernel, len(x), block, rig.array(x, element), y, cols)
        rig.compare(kernel, y.get(), rounded(wanted, element), f"{cols} columns")


def transpose(rig, kernel, rng):
    element, tile, block_y = _params(kernel, "T", "TILE", "BLOCK_Y")
    rows, cols = 70, 133
    x = rounded(rng.normal(size=(rows, cols)), element)
    y = rig.blank((cols, rows), element)
    grid = _blocks(cols, tile), _blocks(rows, tile)
    rig.launch(kernel, grid, (tile, block_y), rig.array(x, element), y, rows, cols)
    rig.compare(kernel, y.get(), x.T)


# Not symmetric, so that a flip or a transposition shows.
WEIGHTS = _integers(np.random.default_rng(1), (9, 9), 5).astype(np.float32)


def stencil(rig, kernel, rng):
    """The bundle's `table` must hold WEIGHTS."""
    element, radius, edge = _params(kernel, "T", "RADIUS", "EDGE")
    tile = rig.constants(kernel)["tile"]
    middle = slice(4 - radius, 5 + radius)
    for rows, cols in (21, 37), (2, 3):  # the second is smaller than the overhang
        x = _integers(rng, (rows, cols), 8)
        y = rig.blank((rows, cols), element)
        beyond = np.pad(x, radius, PADDING[edge])
        windows = np.lib.stride_tricks.sliding_window_view(beyond, (2 * radius + 1,) * 2)
        wanted = (windows * WEIGHTS[middle, middle]).sum(axis=(2, 3))
        grid = _blocks(cols, tile), _blocks(rows, tile)
        rig.launch(kernel, grid, (tile, tile), rig.array(x, element), y, rows, cols)
        rig.compare(kernel, y.get(), rounded(wanted, element), f"{rows} x {cols}")


def wmma_gemm(rig, kernel, rng):
    element, bm, bn, trans_b = _params(kernel, "T", "BM", "BN", "TRANS_B")
    constants = rig.constants(kernel)
    # Rows of whole packs take the vector loads. With beta 0, c starts as NaN, since it must not be read.
    for m, n, k, beta in (137, 264, 88, 0.0), (261, 131, 75, -2.0):
        a, b, c = (_integers(rng, shape, 4) for shape in ((m, k), (k, n), (m, n)))
        operands = rig.array(a, element), rig.array(b.T if trans_b else b, element)
        out = rig.array(c, element) if beta else rig.blank((m, n), element)
        grid = _blocks(n, bn), _blocks(m, bm)
        rig.launch(kernel, grid, constants["threads"], *operands, out, m, n, k, 0.5, beta, shared=constants["smem"])
        rig.compare(kernel, out.get(), rounded(0.5 * a @ b + beta * c, element), f"m={m}, n={n}, k={k}")


CHECKS = {
    check.__name__: check
    for check in (axpy, unary, binary, cast, block_sum, row_reduce, row_scan, transpose, stencil, wmma_gemm)
}

# The launchers of sources/routes.cu that set y to 2x + 1. The first few do not wait for the GPU.
CAPTURABLE_ROUTES = [
    "named_stream",
    "default_streams",
    "scratch_memory",
    "driver_function",
    "forked_stream",
    "blocking_stream",
    "other_thread",
]
ROUTES = [*CAPTURABLE_ROUTES, "host_memory", "host_function"]
