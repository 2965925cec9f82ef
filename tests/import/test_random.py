"""Random numbers cannot equal PyTorch's, so each model says whether its own draws fit their distribution."""

import torch

from harness import check

COUNT = 20000


def fits(draws, mean, deviation):
    """Chance misses by this much less than once in a billion runs."""
    draws = draws.double()
    return ((draws.mean() - mean).abs() < 0.05 * deviation) & ((draws.std() / deviation - 1).abs() < 0.1)


def test_distributions():
    def model(x):
        return [
            fits(torch.rand(COUNT), 0.5, 0.289),
            fits(torch.randn_like(x), 0, 1),
            fits(torch.randint(-2, 3, (COUNT,)), 0, 1.414),
            fits(torch.normal(x, 2), 0.25, 2),
            fits(x.bernoulli(), 0.25, 0.433),
            fits(x.clone().bernoulli_(), 0.5, 0.5),
            fits(x.clone().uniform_(2, 4), 3, 0.577),
            fits(x.clone().normal_(1, 3), 1, 3),
            fits(x.clone().exponential_(2), 0.5, 0.5),
            fits(x.clone().geometric_(0.5), 2, 1.414),
            fits(x.clone().random_(4), 1.5, 1.118),
            fits(torch.rand_like(x) - torch.rand_like(x), 0, 0.408),
            torch.rand_like(x, dtype=torch.bfloat16).max() < 1,
        ]

    check(model, torch.full((COUNT,), 0.25))


def test_choices():
    def model(weights):
        return [
            fits(weights.multinomial(COUNT, replacement=True), 1.5, 0.866),
            fits(weights.expand(COUNT, 3).multinomial(1), 1.5, 0.866),
            weights.multinomial(2).sort()[0],
            torch.randperm(50).sort()[0],
        ]

    check(model, torch.tensor([1.0, 0, 3]))
