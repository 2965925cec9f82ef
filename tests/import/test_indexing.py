"""Reading and writing by positions and masks."""

import pytest
import torch
import torch.nn.functional as F
from torch.export import Dim

from harness import Fn, census, check, export_to, ptec

both_forms = pytest.mark.parametrize("decompose", [False, True])


def assigned(x, key, value):
    x = x.clone()
    x[key] = value
    return x


def by_positions(x, i):
    everything, spread = slice(None), i[:, None, None].expand(-1, 2, 5)
    return (
        x[i - 3],
        x[i[:, None], :, i],
        x[:, i, i],
        assigned(x, (everything, i[:2]), x[:, 2:]),
        assigned(x, (i[:2], everything, i[:2] - 4), x[0, :, 0]),
        x.index_put((i, i), x[0, 0], accumulate=True),
        x.index_add(1, i, x, alpha=2),
        x.index_fill(2, i - 3, 5),
        x.index_copy(0, i[:2], x[1:3]),
        x.take(i * 7 - 9),
        x.put(i, x[0, :, 0], accumulate=True),
        x.take_along_dim(i[None, :, None], 1),
        x.scatter(0, spread, 3),
        x.scatter_add(0, spread, x),
    )


@both_forms
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int32])
def test_positions(dtype, decompose):
    check(by_positions, (torch.randn(4, 4, 5) * 9).to(dtype), torch.tensor([2, 0, 2, 1]), decompose=decompose)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_scatters_that_reduce(dtype):
    def body(x, index, source):
        return [
            x.scatter_reduce(1, index, source, how, include_self=own)
            for how in ("sum", "prod", "mean", "amax", "amin")
            for own in (False, True)
        ], x.index_reduce(1, index[0], source[:3], "amax")

    x, source = ((torch.randn(shape) * 4).to(dtype) for shape in ((3, 5), (4, 7)))
    check(body, x, torch.randint(4, (2, 7)), source)


def by_masks(x):
    mask = x > 0
    return (
        x[mask] * 2,
        x[:, mask[0]],
        x[mask[:, 0, 0], 1:].sum(0),
        x.masked_select(mask[0]),
        x.masked_scatter(mask, x * 3),
        assigned(x, mask, x[mask] + 1),
        mask.nonzero(),
        torch.where(mask[0]),
        mask.nonzero_static(size=9, fill_value=-2),
    )


@both_forms
def test_masks_of_some_all_and_no_elements(decompose):
    x = torch.randn(3, 4, 2)
    check(by_masks, x, more=[x.abs(), -x.abs()], decompose=decompose)


def test_masks_with_sizes_that_vary():
    check(by_masks, torch.randn(3, 4, 2), more=[torch.randn(5, 4, 2)], dynamic_shapes=[{0: Dim("n", max=6)}])


def test_counts_that_tensors_give():
    def body(x, times):
        return x.repeat_interleave(times, 0)

    x = torch.randn(3, 2)
    check(body, x, torch.tensor([2, 0, 3]), more=[(x, torch.tensor([0, 1, 0]))], flags=["--bound", "8"])


def kernels(tmp_path, model, *inputs):
    pte = tmp_path / "model.pte"
    assert ptec("compile", export_to(tmp_path / "model.pt2", model, *inputs), "-o", pte).returncode == 0
    return census(pte).kernels


def test_assigning_a_number_by_a_mask_needs_no_count(tmp_path):
    def body(x):
        return assigned(x, x[:, 0] > 0, 2.0)

    check(body, torch.randn(5, 3))
    assert "aten::nonzero" not in kernels(tmp_path, body, torch.randn(5, 3))


def test_a_cache_is_written_in_place(tmp_path):
    def body(x, at, cache):
        cache[:, :, at] = x
        return cache.sum(2)

    model, x = Fn(body, cache=torch.zeros(1, 2, 6, 4)), torch.randn(1, 2, 1, 4)
    assert kernels(tmp_path, model, x, torch.tensor([1]))["aten::index_put_"] == 1
    check(model, x, torch.tensor([1]), more=[(x * 2, torch.tensor([-1]))])


@both_forms
def test_embedding_bags(decompose):
    def body(weight, indices, offsets):
        return [
            (
                F.embedding_bag(indices, weight, offsets, mode=mode),
                F.embedding_bag(indices, weight, offsets, mode=mode, include_last_offset=True, padding_idx=2),
                F.embedding_bag(indices, weight, offsets[:2], mode=mode, include_last_offset=True),
                F.embedding_bag(indices, weight.double(), offsets[:2], mode=mode, include_last_offset=True),
                F.embedding_bag(indices.view(2, 4), weight, mode=mode),
            )
            for mode in ("sum", "mean", "max")
        ], F.embedding_bag(indices, weight, offsets, mode="sum", per_sample_weights=weight[:8, 0])

    indices, offsets = torch.tensor([1, 2, 4, 5, 4, 3, 2, 9]), torch.tensor([0, 3, 3, 7, 8])
    check(body, torch.randn(10, 3), indices, offsets, decompose=decompose)


def test_masked_select_with_a_mask_larger_than_its_input():
    check(torch.masked_select, torch.randn(3), torch.ones(4, 3, dtype=torch.bool))
