"""What random graphs are made of.

Each step is an expression in x and y (earlier values), a and b (axes of x), k (1 to 3), n (a layer's width), flag (a
bool that changes from call to call) and w(...) (a weight, which is often one that another step has too).
"""

import torch
import torch.nn.functional as F

STEPS = [
    # Views, which later writes go through.
    *["x.transpose({a}, {b})", "x.movedim({a}, {b})", "x.unsqueeze({a})", "x.flatten({a})", "x.select({a}, -1)"],
    *["x.narrow({a}, 1, x.shape[{a}] - 1)", "x[..., ::2]", "x[:, {k}:]", "x.unflatten({a}, (2, -1))", "x.squeeze({a})"],
    *[
        "x.chunk(2, {a})[-1]",
        "x.reshape(-1, x.shape[{a}])",
        "x.contiguous()",
        "x.diagonal(0, {a}, {b})",
        "x[None, ..., 0]",
    ],
    *["x.contiguous(memory_format=torch.channels_last)", "x.permute(0, 2, 3, 1)", "x.permute(0, 3, 1, 2)", "x.float()"],
    # Writes.
    *["x.mul_(0.5)", "x.add_(y.clone())", "x.relu_()", "x.select({a}, 0).fill_({k})", "x.copy_(y.clone())"],
    *["x.masked_fill_(y > 0.3, -1)", "x.clamp_(-0.5, {k})", "x.index_copy_({a}, torch.tensor([0]), x.sum({a}, True))"],
    # Arithmetic.
    *["x + y", "x * y", "x - y.mean({a}, True)", "torch.maximum(x, y)", "torch.where(x > 0.3, x, y)", "x * x"],
    *["x * w(x.shape[-1])", "x + w(x.shape[1], 1, 1)", "x * w(x.shape[1], 1, 1)", "w(1) - x", "x / {k}", "x + 0"],
    *["x.relu()", "F.relu6(x)", "F.gelu(x)", "F.silu(x)", "x.tanh()", "x.atan()", "F.hardswish(x)", "x.abs()"],
    *["F.leaky_relu(x, -0.2)", "x.double().sin().float()", "(x > 0.3).float() + (y > 0.3).long()", "x * x.shape[{a}]"],
    *["x.sum({a})", "x.mean(({a}, {b}), True)", "x.amax({a}, True)", "x.cumsum({a})", "x.softmax({a})", "x.mean()"],
    *["x.log_softmax({a})", "x.sort({a})[0]", "x.var({a}, correction=0)", "x + torch.arange(x.shape[-1])"],
    # Copies.
    *["torch.cat([x, y], {a})", "torch.cat([x] * ({k} + 4), {a})", "torch.stack([x, y], {a})", "x.roll({k}, {a})"],
    *["F.pad(x, ({k}, 0, 1, 1))", "F.pad(x, (-1, {k}), value=2.0)", "x.flip({a})", "x[:1].expand_as(x).clone()"],
    *["x.index_select({a}, torch.tensor([1, 0, 0]))", "x[:, torch.tensor([-1, 0])]", "x.repeat_interleave(2, {a})"],
    *["x.clone()", "torch.ones_like(x) * y", "x.tril()", "x[..., :1].expand_as(x) + y"],
    # Layers.
    *["F.linear(x, w(5, x.shape[-1]), w(5))", "x @ w(x.shape[-1], 4)", "w(3, x.shape[-2]) @ x", "x @ y.mT"],
    *["F.conv2d(x, w(4, x.shape[1], {k}, 2), w(4), padding=1)", "F.conv1d(x, w(4, x.shape[1], {k}), stride=2)"],
    *[
        "F.conv2d(x, w(x.shape[1], 1, 2 * {k} + 1, 7), padding='same', groups=x.shape[1])",
        "F.conv2d(x, w(6, x.shape[1], 1, 1))",
    ],
    *["F.conv_transpose2d(x, w(x.shape[1], 2, 2, {k}), stride=2)", "F.max_pool2d(x, 2, {k}, ceil_mode=True)"],
    *["F.avg_pool2d(x, 3, {k}, 1)", "F.adaptive_avg_pool2d(x, {k})", "F.interpolate(x, scale_factor=2.0)"],
    *["F.interpolate(x, (5, 4), mode='bilinear')", "F.layer_norm(x, x.shape[-1:], w(x.shape[-1]), w(x.shape[-1]))"],
    *["F.batch_norm(x, w(x.shape[1]), w(x.shape[1]).exp(), w(x.shape[1]))", "F.prelu(x, w(x.shape[1]))"],
    *[
        "F.scaled_dot_product_attention(x, y, y, is_causal=True)",
        "F.scaled_dot_product_attention(x, x, x, x[..., :1].mT > 0.3)",
    ],
]
# What the quantizer takes, in the forms for which XNNPACK has kernels of their own.
LAYERS = [
    "F.linear(x, w({n}, x.shape[-1]))",
    "F.linear(x, w({n}, x.shape[-1]), w({n})).relu()",
    "x @ w(x.shape[-1], {n})",
    "F.linear(x, w(x.shape[-1], x.shape[-1])) + x",
    "F.linear(x.movedim(1, -1), w({n}, x.shape[1]), w({n}))",
    "F.conv2d(x, w({n}, x.shape[1], 1, 1))",
    "F.conv2d(x, w({n}, x.shape[1], 1, 1), w({n}), stride={k})",
    "F.conv2d(x, w({n}, x.shape[1], 3, 3), w({n}), {k}, 1).relu()",
    "F.conv1d(x, w({n}, x.shape[1], 1), w({n}))",
    "F.conv2d(x, w(x.shape[1], x.shape[1], 3, 3), padding={k}, dilation={k}) + x",
    "F.conv2d(x, w(1, x.shape[1], 1, 1))",
    "F.conv2d(x, w(x.shape[1], 1, {k}, {k}), groups=x.shape[1])",
    "F.conv1d(x, w({n}, x.shape[1], {k}), padding=1)",
    "F.relu6(F.conv2d(x, w(2 * x.shape[1], 1, 3, 3), w(2 * x.shape[1]), padding=1, groups=x.shape[1]))",
    "F.conv2d(x, w({n}, x.shape[1] // 2, 2, 2), groups=2)",
    "F.conv_transpose2d(x, w(x.shape[1], {n}, 2, 2), stride={k})",
    "x + F.embedding(flag.long() + 1, w({n}, x.shape[-1]))",
]
CONTROL_FLOW = ["branch(flag, x, w(x.shape[-1], x.shape[-1]))", "loop(flag, x, w(x.shape[-1], x.shape[-1]))"]


# Outside an export, PyTorch's own control flow would compile at every call.
def branch(flag, x, weight):
    taken = lambda x, weight: F.linear(x, weight).relu()
    other = lambda x, weight: F.linear(x.tanh(), weight) * 2
    operands = (x.clone(memory_format=torch.contiguous_format), weight)
    if torch.compiler.is_exporting():
        return torch.cond(flag, taken, other, operands)
    return (taken if flag else other)(*operands)


def loop(flag, x, weight):
    goes_on = lambda count, x: count < 3
    turn = lambda count, x: (count + 1, F.linear(x, weight).tanh())
    carried = (flag.long(), x.clone(memory_format=torch.contiguous_format))
    if torch.compiler.is_exporting():
        return torch.while_loop(goes_on, turn, carried)[1]
    while goes_on(*carried):
        carried = turn(*carried)
    return carried[1]


def evaluate(code, **names):
    return eval(code, {"torch": torch, "F": F, "branch": branch, "loop": loop, **names})
