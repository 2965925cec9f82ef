"""Every builder and lowering, on the emulator. Many ops share a program, as each takes half a second to start."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from harness import Fn
from npu import FLOOR_DB, check_npu

schemes = pytest.mark.parametrize("scheme", ["fp16", "16a8w", "8a8w"])


def each(**layers):
    """A module that applies each of the layers to its input."""
    return Fn(lambda x, layers: {name: layer(x) for name, layer in layers.items()}, layers=nn.ModuleDict(layers))


def uneven(layer):
    """Gives each channel a scale of its own, so that a wrong axis or order shows."""
    axis = int(getattr(layer, "transposed", False))
    layer.weight.data.movedim(axis, -1).mul_(torch.logspace(-0.4, 0.4, layer.weight.shape[axis]))
    return layer


def prelu(*slopes):
    layer = nn.PReLU(len(slopes))
    layer.weight.data = torch.tensor(slopes)
    return layer


def eighths(*shape):
    """Numbers that fp16 holds exactly, all different."""
    count = torch.Size(shape).numel()
    return ((torch.randperm(count) - count // 2) / 8).view(shape)


@schemes
def test_smooth_functions(scheme):
    anywhere = [torch.abs, torch.neg, torch.exp, torch.expm1, torch.sin, torch.cos, torch.atan, torch.sinh, torch.cosh]
    anywhere += [torch.tanh, torch.sigmoid, torch.erf, F.gelu, F.silu, F.hardswish, F.hardsigmoid, F.elu, F.relu]
    anywhere += [F.relu6, F.softplus, F.logsigmoid, F.mish, torch.square]
    unit = [torch.sqrt, torch.rsqrt, torch.log, torch.log1p, torch.log2, torch.reciprocal, torch.asin, torch.acos]
    unit += [torch.tan, torch.atanh]

    def model(x, u):
        others = {"gelu_tanh": F.gelu(x, approximate="tanh"), "clamp": x.clamp(-0.5, 0.7), "elu_2": F.elu(x, 2.0)}
        return {f.__name__: f(x) for f in anywhere} | {f.__name__: f(u) for f in unit} | others

    check_npu(model, torch.randn(4, 64), torch.rand(4, 64) * 0.8 + 0.1, scheme=scheme)


@schemes
def test_arithmetic(scheme):
    def model(a, b, u):
        results = {f.__name__: f(a, b) for f in (torch.add, torch.sub, torch.mul, torch.minimum, torch.maximum)}
        powers = {"cube": a**3, "fourth": a**4, "root": u**0.3, "power": u**b, "of_two": 2**a, "inverse": u**-2}
        return results | powers | {"div": a / u, "by_number": a / 3, "from_number": 1 - a}

    check_npu(model, torch.randn(2, 3, 16), torch.randn(3, 1), torch.rand(16) + 0.5, scheme=scheme)


@pytest.mark.parametrize("scheme", ["fp16", "8a8w"])
def test_steps_see_their_inputs_unrounded(scheme):
    def model(x, y):
        steps = {f.__name__: f(x) for f in (torch.floor, torch.ceil, torch.round, torch.trunc, torch.sign, torch.frac)}
        flags = {f.__name__: f(x, y) for f in (torch.eq, torch.ne, torch.lt, torch.le, torch.gt, torch.ge)}
        logic = {
            "and": (x > 0) & (y > 0),
            "or": (x > 0) | ~(y > 0),
            "xor": (x > 0) ^ (y > 0),
            "same": (x > 0) == (y > 0),
        }
        rest = {"any": (x > 3).any(1), "all": (x > -3).all(0), "where": torch.where(x > y, x, 2.0), "int": x.int()}
        places = {"argmax": x.argmax(0), "argmin": x.argmin(), "top": x.topk(3, 0)[0], "at": x.topk(2, 1, False)[1]}
        return steps | flags | logic | rest | places | {"bool": x.bool(), "rest": x % 2, "fmod": x.fmod(2)}

    check_npu(model, eighths(8, 8), eighths(8, 8), scheme=scheme)


def test_integers_are_exact():
    def model(a, b):
        results = {f.__name__: f(a, b) for f in (torch.add, torch.sub, torch.mul, torch.minimum, torch.maximum)}
        quotients = {"floor": a // b, "rest": a % b, "trunc": a.div(b, rounding_mode="trunc")}
        flags = {"eq": a == a + (b > 0), "lt": a < a + b, "where": torch.where(b > 0, a, b)}
        lanes = {"sum": a.sum(1), "max": a.amax(0), "cumsum": a.cumsum(1), "argmax": a.argmax(1), "top": a.topk(2)[0]}
        return results | quotients | flags | lanes | {"neg": -a, "abs": a.abs(), "moved": a.t()[1:], "int": a.int()}

    a = torch.randint(-(2**25), 2**25, (4, 16))
    a[0] = 2**25 + torch.randperm(16)
    report = check_npu(model, a, torch.randint(1, 30, (4, 16)) * (torch.rand(4, 16) - 0.5).sign().long(), flags=())
    # Only the product comes near 32 bits.
    assert not {"aten.add.Tensor", "aten.sub.Tensor"} & {fallback["op"] for fallback in report["fallbacks"]}


@schemes
def test_reductions(scheme):
    def model(x):
        lanes = {"sum": x.sum(1), "mean": x.mean((0, 2)), "max": x.amax(-1), "min": x.amin(), "cumsum": x.cumsum(1)}
        norms = {"l2": x.norm(dim=1), "l1": x.norm(1, dim=2), "largest": x.norm(torch.inf, dim=0), "var": x.var(-1)}
        return lanes | norms | {"softmax": x.softmax(1), "last": x.softmax(-1), "log_softmax": x.log_softmax(0)}

    check_npu(model, torch.randn(4, 6, 16) + 0.5, scheme=scheme)


@schemes
def test_moves(scheme):
    def model(x, at):
        cuts = {"slice": x[:, 1::2, :-1], "unbind": x.unbind(1)[2], "flip": x.flip(2), "roll": x.roll(1, 3)}
        joins = {"cat": torch.cat([x, 3 * x], 2), "stack": torch.stack([x, 3 * x], 1), "tile": x.repeat(2, 1, 1, 2)}
        pads = {mode: F.pad(x, (1, 2, 2, 1), mode) for mode in ("constant", "reflect", "replicate", "circular")}
        shuffles = {"up": F.pixel_shuffle(x, 2), "down": F.pixel_unshuffle(x, 2), "groups": F.channel_shuffle(x, 2)}
        spread = at.view(1, 3, 1, 1).expand(2, 3, 6, 4)
        reads = {"take": x[:, at], "gather": x.gather(1, spread), "unfold": F.unfold(x, 3)}
        writes = {
            "put": x.index_copy(1, at, -x[:, :3]),
            "add": x.index_add(1, at, x[:, :3]),
            "fives": F.pad(x, (1, 1), value=5.0),
        }
        writes |= {"scatter": x.scatter(1, spread, -x[:, :3]), "fold": F.fold(x.flatten(2), (7, 5), 2)}
        return cuts | joins | pads | shuffles | reads | writes

    check_npu(model, torch.randn(2, 8, 6, 4), torch.tensor([5, 0, 2]), scheme=scheme)


@schemes
def test_ranks_above_five(scheme):
    def model(x):
        y = x.view(2, 3, 2, 4, 2, 3, 2)
        moved = {"reversed": y.permute(6, 5, 4, 3, 2, 1, 0), "swapped": y.transpose(2, 3), "cut": y[:, :, :, 1:3]}
        sums = {"add": y + y[:, :, :1, :1], "mean": y.mean((2, 3)), "softmax": y.softmax(3), "product": y @ y.mT}
        return moved | sums | {"cat": torch.cat([y, y], 4), "pad": F.pad(y, (0, 0, 1, 2)), "scalar": y.amax() * 2}

    check_npu(model, torch.randn(576), scheme=scheme)


@pytest.mark.parametrize("scheme", ["fp16", "16a8w", "8a8w", "16a16w", "16a4w"])
def test_convolutions(scheme):
    layers = {
        "plain": nn.Conv2d(4, 6, 3, (2, 1), (0, 1)),
        "one_number_lists": nn.Conv2d(4, 6, 3, [2], [1], [2]),
        "two_groups": nn.Conv2d(4, 6, 3, groups=2),
        "depthwise": nn.Conv2d(4, 4, 3, 2, 1, groups=4),
        "depthwise_2_by_2": nn.Conv2d(4, 4, 2, 2, groups=4),
        "transposed_by_3": nn.ConvTranspose2d(4, 3, 4, 3),
        "multiplier": nn.Conv2d(4, 8, 3, groups=4, dilation=2, padding=2),
        "transposed": nn.ConvTranspose2d(4, 3, 3, 2, 1, 1),
        "transposed_depthwise": nn.ConvTranspose2d(4, 4, 3, 2, groups=4),
        "transposed_dilated": nn.ConvTranspose2d(4, 3, 3, dilation=2),
        "transposed_grouped": nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2, bias=False),
        "as_3d": nn.Conv3d(2, 4, 3, padding=1),
        "depthwise_3d": nn.Conv3d(2, 2, 2, groups=2),
        "transposed_3d": nn.ConvTranspose3d(2, 3, 2, 2),
        "cropped_3d": nn.ConvTranspose3d(2, 3, 3, 1, (0, 1, 1)),
        "lengthened_3d": nn.ConvTranspose3d(2, 3, 3, 2, 1, 1),
        "linear": nn.Linear(8, 5),
    }
    one_d = {"as_1d": nn.Conv1d(4, 6, 3, 2, 1), "transposed_1d": nn.ConvTranspose1d(4, 6, 4, 2)}
    layers = {name: uneven(layer) for name, layer in layers.items()}
    layers |= {name: nn.Sequential(nn.Flatten(2), uneven(layer)) for name, layer in one_d.items()}
    check_npu(each(**layers), torch.randn(2, 4, 6, 8), scheme=scheme)


@schemes
def test_groups_of_many_channels(scheme):
    layers = {"depthwise": nn.Conv2d(8, 8, 3, 2, 1, groups=8), "multiplier": nn.Conv2d(8, 16, 3, 1, 2, 2, groups=8)}
    layers |= {"two": nn.Conv2d(8, 6, 3, groups=2), "transposed": nn.ConvTranspose2d(8, 12, 3, 2, groups=4)}
    check_npu(each(**{name: uneven(x) for name, x in layers.items()}), torch.randn(2, 8, 6, 8) - 2, scheme=scheme)


def test_16_bit_weights_are_used():
    layers = each(plain=nn.Conv2d(4, 6, 3), depthwise=nn.Conv2d(4, 4, 3, groups=4), linear=nn.Linear(8, 5))
    layers.layers.plain.bias.data *= 30  # Too much for 32 bits, if the weights had their finest scale.
    check_npu(layers, torch.randn(2, 4, 6, 8), scheme="16a16w", floor_db=70)


@schemes
def test_a_filter_that_is_computed(scheme):
    def model(x, w, b):
        return F.conv2d(x, w, b, padding=1), F.linear(x, w.flatten(1)[:, :8], b)

    check_npu(model, torch.randn(1, 4, 6, 8), torch.randn(5, 4, 3, 3), torch.randn(5), scheme=scheme)


def test_blocks_beat_whole_rows():
    linear, conv = nn.Linear(128, 32), nn.Conv2d(128, 32, 1)
    for layer in (linear, conv):
        layer.weight.data[:, :32] *= 8
    model = Fn(lambda x, linear, conv: (linear(x), conv(x.mT[..., None])), linear=linear, conv=conv)
    x = torch.randn(1, 16, 128)
    x[..., :32] /= 8
    report = check_npu(model, x, scheme="16a4w-block", floor_db=18)
    assert all("groups of 32" in layer["precision"] for layer in report["quantization"]["layers"])
    with pytest.raises(AssertionError, match="under 18"):
        check_npu(model, x, scheme="16a4w", floor_db=18, flags=("--without", "error-compensation"))


@schemes
def test_slopes(scheme):
    slopes = (0.1, 0.9, -0.5, 0.0)
    model = each(
        alone=prelu(*slopes),
        after_conv=nn.Sequential(nn.Conv2d(4, 4, 1), prelu(*slopes)),
        rank_3=nn.Sequential(nn.Flatten(2), prelu(*slopes)),
        rank_2=nn.Sequential(nn.Flatten(0, 2), prelu(*slopes)),
        negative=nn.LeakyReLU(-0.3),
        zero=nn.LeakyReLU(0.0),
        steep=nn.LeakyReLU(3.0),
    )
    check_npu(model, torch.randn(2, 4, 6, 4), scheme=scheme)


@schemes
def test_norms(scheme):
    layers = {"layer": nn.LayerNorm(16), "two_axes": nn.LayerNorm((6, 16)), "rms": nn.RMSNorm(16, 1e-6)}
    layers |= {"instance": nn.InstanceNorm2d(4, affine=True), "group": nn.GroupNorm(2, 4), "batch": nn.BatchNorm2d(4)}
    for parameter in nn.ModuleDict(layers).parameters():
        parameter.data += torch.randn_like(parameter) / 3
    check_npu(each(**layers, bare=nn.LayerNorm(16, elementwise_affine=False)), torch.randn(2, 4, 6, 16), scheme=scheme)


@schemes
def test_pools_and_resizing(scheme):
    def model(x):
        below = x - 5
        largest = {"max": F.max_pool2d(below, 3, 2, 1, ceil_mode=True), "dilated": F.max_pool2d(below, 2, 1, 1, 2)}
        largest |= {"after_zeros": F.max_pool2d(F.pad(below, (1, 1, 1, 1)), 3), "max_3d": F.max_pool3d(x, 2)}
        means = {"counted": F.avg_pool2d(below, 3, 2, 1), "not": F.avg_pool2d(below, 3, 2, 1, count_include_pad=False)}
        means |= {
            "both": F.avg_pool2d(below, 3, 2, 1, ceil_mode=True),
            "adaptive": F.adaptive_avg_pool2d(below, (4, 3)),
        }
        means |= {f"by {k}": F.avg_pool2d(below, k, 2, k // 2, count_include_pad=False) for k in (2, 5)}
        means |= {"1d": F.avg_pool1d(below.flatten(2), 3, 3, 1), "unpadded": F.avg_pool2d(x, 4)}
        sizes = {
            f"{mode} {size} {corners}": F.interpolate(x, size, mode=mode, align_corners=corners)
            for size in [(12, 16), (5, 11)]
            for mode in ("nearest", "nearest-exact", "bilinear", "bicubic")
            for corners in ([None] if "nearest" in mode else [False, True])
        }
        return largest | means | sizes | {"mean_3d": F.avg_pool3d(below, 2, 2, 1)}

    check_npu(model, torch.randn(1, 4, 6, 8), scheme=scheme)


@pytest.mark.parametrize("scheme", ["fp16", "16a8w"])
def test_masks_leave_levels_for_the_scores(scheme):
    def model(q, k, v, seen):
        scores = q @ k.mT / 4
        return {
            "causal": F.scaled_dot_product_attention(q, k, v, is_causal=True),
            "flags": F.scaled_dot_product_attention(q, k, v, seen),
            "grouped": F.scaled_dot_product_attention(q, k[:, :2], v[:, :2], enable_gqa=True),
            "filled": scores.masked_fill(~seen[:1], -torch.inf).softmax(-1),
            "million": scores.masked_fill(~seen[:1], -1e6).softmax(-1),
            "added": (scores + torch.where(seen[:1], 0, torch.finfo().min)).softmax(-1),
            "scaled": (scores + (1 - seen[:1].float()) * torch.finfo().min).softmax(-1),
        }

    qkv, seen = torch.randn(3, 1, 4, 8, 16), torch.rand(8, 8) < 0.6
    seen[3] = False
    check_npu(model, *qkv, seen, scheme=scheme)


def test_a_mask_that_no_sample_sets_still_hides():
    qkv, seen = torch.randn(3, 1, 2, 8, 16), torch.ones(8, 8, dtype=torch.bool)
    qkv[2] = qkv[2].sign()  # So that no mask takes the result out of its calibrated range.
    check_npu(F.scaled_dot_product_attention, *qkv, seen, more=[(*qkv, seen.tril(4))], scheme="16a8w", calibrate=False)


@schemes
def test_a_relu_leaves_the_other_users_of_its_input_alone(scheme):
    def model(x, first, second):
        y = first(x)
        return y + second(y.relu()), y.clamp(-0.2, 0.3), torch.cat([y.relu(), y], 1)

    check_npu(Fn(model, first=nn.Conv2d(4, 4, 1), second=nn.Conv2d(4, 4, 1)), torch.randn(1, 4, 8, 8), scheme=scheme)


def test_half_models():
    model = nn.Sequential(nn.Conv2d(4, 8, 3), nn.GELU(), nn.LayerNorm(6), nn.Linear(6, 4), nn.Softmax(-1)).half()
    check_npu(model, torch.randn(1, 4, 8, 8).half())


@schemes
def test_soft_activations_of_large_numbers(scheme):
    check_npu(lambda x: (F.mish(x), F.softplus(x)), torch.linspace(-25, 25, 256), scheme=scheme)


@schemes
def test_positions_and_remainders_are_not_quantized(scheme):
    def model(image, grid, n):
        return {"sampled": F.grid_sample(image, grid, align_corners=False), "rest": n % 4, "quotient": n // 4}

    inputs = torch.randn(1, 2, 8, 8), torch.rand(1, 6, 6, 2) * 2 - 1, torch.arange(1.0, 769, 3)
    check_npu(model, *inputs, scheme=scheme, floor_db=min(FLOOR_DB[scheme], 40))


def test_quantized_values_may_be_far_beyond_fp16():
    def model(x, scores):
        return x.clamp(min=1), x.clamp(max=1e5), (scores * 3 - 6000).softmax(-1)

    check_npu(model, torch.rand(4, 64) * 2e5, torch.randn(4, 16), scheme="16a8w", floor_db=20, flags=())


def test_a_max_pool_does_not_pad_with_zeros():
    check_npu(nn.MaxPool2d(2, 2, 1), torch.randn(1, 8, 20, 20))
