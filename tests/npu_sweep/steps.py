"""A step takes a random generator and its input, and returns a Python expression in `x`, or None if it cannot apply.

An expression may call `layer(...)` for a module of torch.nn, and `noise(...)` or `picks(...)` for a constant.
"""

STEPS, FIRST_STEPS = [], []
SIZES = [1, 1, 2, 3, 3, 4, 5, 7, 8, 9, 14, 16, 17]
CHANNELS = [1, 2, 3, 4, 5, 8, 16, 17, 31, 32, 33, 40]


def step(weight=1, first=False):
    """One that is `first` has a jump, at which any earlier rounding would rightly change its result."""

    def register(function):
        (FIRST_STEPS if first else STEPS).extend([function] * weight)
        return function

    return register


def any_axis(rng, x):
    return rng.randrange(x.ndim)


def each_axis(rng, rank, choices):
    """Often the same for all, as in real models."""
    return (rng.choice(choices),) * rank if rng.random() < 0.4 else tuple(rng.choice(choices) for _ in range(rank))


def broadcastable(rng, x):
    shape = [size if rng.random() < 0.6 else 1 for size in x.shape]
    return tuple(shape[rng.randrange(x.ndim) :])


@step(7)
def convolution(rng, x):
    rank = x.ndim - 2
    if rank not in (1, 2, 3):
        return None
    channels = x.shape[1]
    groups = rng.choice([1, 1, 1, channels, *(g for g in (2, 4) if channels % g == 0)])
    outputs = rng.choice(CHANNELS) if groups == 1 else groups * rng.choice([1, 1, 2, 3])
    kernel = each_axis(rng, rank, [1, 1, 2, 3, 3, 4, 5, 7] if rank < 3 else [1, 2, 3])
    stride, dilation = each_axis(rng, rank, [1, 1, 1, 2, 2, 3, 4]), each_axis(rng, rank, [1, 1, 1, 2, 3, 4])
    padding = each_axis(rng, rank, [0, 0, 1, 1, 2, 3, 4])
    if rng.random() < 0.3:
        padding = tuple(d * (k - 1) // 2 for k, d in zip(kernel, dilation, strict=True))
    common = f"{channels}, {outputs}, {kernel}, {stride}, {padding}, dilation={dilation}, groups={groups}"
    common += f", bias={rng.random() < 0.7}"
    if rng.random() < 0.25:
        return f"layer('ConvTranspose{rank}d', {common}, output_padding={tuple(map(rng.randrange, stride))})(x)"
    return f"layer('Conv{rank}d', {common}, padding_mode={rng.choice(['zeros'] * 6 + ['reflect', 'replicate'])!r})(x)"


@step(3)
def linear(rng, x):
    return f"layer('Linear', {x.shape[-1]}, {rng.choice([*CHANNELS, 64])}, bias={rng.random() < 0.7})(x)"


@step(2)
def product(rng, x):
    if x.ndim < 2:
        return None
    rows, columns = x.shape[-2:]
    batch = tuple(x.shape[rng.randrange(x.ndim - 1) : -2])
    return rng.choice(
        [
            "x @ x.mT",
            "x.mT @ x.tanh()",
            f"x @ noise{(*batch, columns, rng.choice(SIZES))}",
            f"noise{(*batch, rng.choice(SIZES), rows)} @ x",
            f"F.scaled_dot_product_attention(x, x.flip(-2), x.tanh(), is_causal={rng.random() < 0.5})",
        ]
    )


@step(3)
def pool(rng, x):
    rank = x.ndim - 2
    if rank not in (1, 2, 3):
        return None
    kernel, stride = each_axis(rng, rank, [1, 2, 2, 3, 3, 5]), each_axis(rng, rank, [1, 2, 2, 3])
    window = f"x, {kernel}, {stride}, {tuple(rng.randint(0, k // 2) for k in kernel)}, ceil_mode={rng.random() < 0.3}"
    return rng.choice(
        [
            f"F.max_pool{rank}d({window}, dilation={rng.choice([1, 1, 2])})",
            f"F.avg_pool{rank}d({window}, count_include_pad={rng.random() < 0.5})",
            f"F.adaptive_avg_pool{rank}d(x, {each_axis(rng, rank, [1, 2, 3, 5, 6, 7])})",
            f"F.adaptive_max_pool{rank}d(x, {each_axis(rng, rank, [1, 2, 3, 5])})",
        ]
    )


@step(2)
def resize(rng, x):
    modes = {3: ["nearest", "linear"], 4: ["nearest", "bilinear", "bilinear", "bicubic"], 5: ["nearest", "trilinear"]}
    if x.ndim not in modes:
        return None
    mode = rng.choice(modes[x.ndim])
    size = rng.choice([f"scale_factor={rng.choice([2, 3, 0.5, 1.5])}", f"size={each_axis(rng, x.ndim - 2, SIZES)}"])
    return f"F.interpolate(x, {size}, mode={mode!r}, align_corners={None if mode == 'nearest' else rng.random() < 0.4})"


@step(3)
def norm(rng, x):
    width = x.shape[-1]
    centred = "(x - x.mean(-1, keepdim=True))"
    choices = [
        f"layer('LayerNorm', {width}, elementwise_affine={rng.random() < 0.7})(x)",
        f"layer('RMSNorm', {width}, eps=1e-6)(x)",
        f"layer('RMSNorm', {width}, eps=1e-6)(x) + noise({width})",
        f"{centred} / ({centred}.pow(2).mean(-1, keepdim=True) + 1e-5).sqrt() * noise({width}) + noise({width})",
        f"F.normalize(x, dim={any_axis(rng, x)})",
    ]
    if 3 <= x.ndim <= 5:
        groups = rng.choice([g for g in (1, 2, 4, x.shape[1]) if x.shape[1] % g == 0])
        choices += [f"layer('GroupNorm', {groups}, {x.shape[1]})(x)", "F.instance_norm(x)"]
        choices += [f"layer('BatchNorm{x.ndim - 2}d', {x.shape[1]})(x)"]
    return rng.choice(choices)


ACTIVATIONS = [
    "x.relu()",
    "F.relu6(x)",
    "x.clamp(-0.5,0.7)",
    "x.clamp(min=0.2)",
    "F.leaky_relu(x,0.1)",
    "F.elu(x)",
    "F.gelu(x)",
    "F.silu(x)",
    "F.gelu(x,approximate='tanh')",
    "F.hardswish(x)",
    "F.hardsigmoid(x)",
    "x.sigmoid()",
    "x.tanh()",
    "F.softplus(x)",
    "F.mish(x)",
    "x.abs()",
    "-x",
    "x.exp()",
    "x.expm1()",
    "x.sin()",
    "x.cos()",
    "x.atan()",
    "x.erf()",
    "x.sinh()",
    "x.square()",
    "x.pow(3)",
    "x.abs().sqrt()",
    "(x.abs()+0.1).rsqrt()",
    "(x.abs()+0.1).log()",
    "x.abs().log1p()",
    "(x.abs()+0.5).pow(1.7)",
    "1/(x.abs()+0.3)",
    "(x.tanh()*0.9).asin()",
]


@step(5)
def activation(rng, x):
    return rng.choice(ACTIVATIONS)


@step()
def prelu(rng, x):
    return f"F.prelu(x, noise({x.shape[1] if x.ndim > 1 and rng.random() < 0.7 else 1}))"


@step(4)
def arithmetic(rng, x):
    axis = any_axis(rng, x)
    others = [f"noise({broadcastable(rng, x)})", f"x.flip({axis})", f"x.narrow({axis}, 0, 1)", "x.sigmoid()"]
    other = rng.choice([*others, f"torch.tensor({rng.choice([0.01, 0.5, -3.0, 40.0])})"])
    a, b = rng.choice([("x", other), (other, "x")])
    forms = ["{} + {}", "{} - 2 * {}", "{} * {}", "{} / ({}.abs() + 0.5)", "{}.maximum({})", "{}.minimum({})"]
    return rng.choice(forms).format(a, b)


@step(3)
def reduction(rng, x):
    axes = tuple(sorted({any_axis(rng, x) for _ in range(rng.choice([1, 1, 2, 3]))}))
    keep = len(axes) == x.ndim or rng.random() < 0.5
    return f"x.{rng.choice(['sum', 'mean', 'amax', 'amin', 'logsumexp'])}({axes}, keepdim={keep})"


@step(3)
def along_an_axis(rng, x):
    axis = rng.choice([-1, any_axis(rng, x)])
    top = f"x.topk({rng.randint(1, x.shape[axis])}, {axis}, largest={rng.random() < 0.7}).values"
    return rng.choice([f"x.softmax({axis})", f"x.log_softmax({axis}) + x", f"x.cumsum({axis})", top])


@step(5)
def move(rng, x):
    axis = any_axis(rng, x)
    size = x.shape[axis]
    start = rng.randrange(size)
    choices = [
        f"x.permute{tuple(rng.sample(range(x.ndim), x.ndim))}",
        f"x.flatten({axis})",
        f"x.unsqueeze({axis}).expand{(*x.shape[:axis], rng.choice([1, 2, 3]), *x.shape[axis:])}",
        f"x[{':, ' * axis}{start}:{rng.randint(start + 1, size)}:{rng.choice([1, 1, 2, 3])}]",
        f"x.flip({axis})",
        f"x.roll({start}, {axis})",
        f"x.index_select({axis}, picks({size}, {(rng.choice(SIZES),)}))",
        f"x.gather({axis}, picks({size}, {(*x.shape[:axis], rng.choice(SIZES), *x.shape[axis + 1 :])}))",
        f"x.index_copy({axis}, torch.tensor([{start}]), x.narrow({axis}, 0, 1) * 2)",
        f"x.scatter({axis}, picks({size}, {(*x.shape[:axis], 1, *x.shape[axis + 1 :])}), x.tanh())",
        f"x.index_add({axis}, picks({size}, ({size},)), x)",
    ]
    return rng.choice(choices)


@step(4)
def join(rng, x):
    axis = rng.choice([x.ndim - 1, any_axis(rng, x)])
    shape = (*x.shape[:axis], rng.choice([1, 1, 2, 5]), *x.shape[axis + 1 :])
    other = rng.choice([f"noise{shape}", f"torch.ones({shape})", f"torch.zeros({shape})", "x.tanh()", "x * 3", "x"])
    amounts = tuple(rng.choice([0, 0, 1, 2, 3]) for _ in range(2 * rng.randint(1, min(x.ndim, 3))))
    return rng.choice(
        [
            f"torch.cat([x, {other}], {axis})",
            f"torch.cat([{other}, x], {axis})",
            f"torch.stack([x, x.relu()], {rng.randint(0, x.ndim)})",
            f"F.pad(x, {amounts}, value={rng.choice([0.0, 0.0, 2.0, -1.0])})",
            f"F.pad(x, {amounts}, mode={rng.choice(['reflect', 'replicate', 'circular'])!r})",
        ]
    )


@step()
def shuffle(rng, x):
    if x.ndim != 4:
        return None
    return f"F.{rng.choice(['pixel_shuffle', 'pixel_unshuffle', 'channel_shuffle'])}(x, {rng.choice([2, 2, 3, 4])})"


@step(4, first=True)
def jump(rng, x):
    axis = any_axis(rng, x)
    return rng.choice(
        [
            *(f"(x * 4).{name}()" for name in ("floor", "ceil", "round", "trunc", "sign")),
            "x.masked_fill(x > 0.25, -1)",
            f"torch.where(x < x.flip({axis}), x, noise({broadcastable(rng, x)}))",
            "((x > 0) & (x <= 1) | (x == -0.5)).float()",
            "(~(x >= 0) ^ (x != 1)).float() + x",
            f"(x > 1).any({axis}, keepdim=True) + x",
            f"(x > 0).sum({axis}, keepdim=True).float()",
            f"x.{rng.choice(['argmax', 'argmin'])}({axis}, keepdim=True).float()",
            "((x * 8).int() * 3 - 5).abs().float() / 16",
            "x.nan_to_num()",
        ]
    )


def from_integers(rng, x):
    """For an input of bytes."""
    moved = rng.choice(["x", move(rng, x), move(rng, x), f"torch.cat([x, x], {any_axis(rng, x)})"])
    if "tanh" in moved or "index_add" in moved or "* 2" in moved:
        moved = "x"
    return rng.choice(
        [f"{moved}.float() / 255", f"({moved}.float() - 128) / 64", f"layer('Embedding', 256, 5)({moved}.long())"]
    )
