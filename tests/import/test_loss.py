"""Losses and distances."""

from math import inf

import pytest
import torch
import torch.nn.functional as F
from torch.export import Dim

from harness import check


@pytest.mark.parametrize(("reduction", "decompose"), [("none", False), ("mean", False), ("sum", False), ("mean", True)])
def test_losses(reduction, decompose):
    def model(x, p, classes, weight):
        signs, how = (p - 0.5).sign(), {"reduction": reduction}
        plain = F.mse_loss, F.l1_loss, F.smooth_l1_loss, F.huber_loss, F.kl_div, F.poisson_nll_loss, F.cross_entropy
        return [
            *(loss(x, p, **how) for loss in plain),
            *(loss(x, signs, **how) for loss in (F.soft_margin_loss, F.hinge_embedding_loss)),
            F.cross_entropy(x, classes, weight, ignore_index=1, label_smoothing=0.2, **how),
            F.cross_entropy(x, p, weight, label_smoothing=0.2, **how),
            F.nll_loss(x.T[None], classes[None], **how),
            F.nll_loss(x[0], classes[0], weight, **how),
            F.binary_cross_entropy(x.sigmoid(), p, weight, **how),
            F.binary_cross_entropy_with_logits(x, p, weight, pos_weight=weight, **how),
            F.margin_ranking_loss(x, p, signs, margin=0.3, **how),
            F.cosine_embedding_loss(x, p, signs[:, 0], **how),
            F.triplet_margin_loss(x, p, signs, swap=True, **how),
            F.multi_margin_loss(x, classes, p=2, weight=weight, **how),
            F.multilabel_margin_loss(x, (p * 4).long() - 1, **how),
        ]

    check(model, torch.randn(4, 3), torch.rand(4, 3), torch.tensor([2, 1, 0, 2]), torch.rand(3), decompose=decompose)


def test_distances():
    def model(x, y):
        return [
            *(torch.cdist(x, y, p) for p in (0, 1, 2, 3, inf)),
            F.pdist(y),
            F.cosine_similarity(x[:, None], y, -1),
            F.pairwise_distance(x, y[:1], keepdim=True),
            x.dist(y[0], 3),
            x.renorm(2, 0, 1.5),
            F.normalize(x),
        ]

    x, y = torch.randn(4, 3), torch.randn(5, 3)
    check(model, x, y)
    check(model, torch.randn(30, 3), y)
    check(model, x, y, more=[(torch.randn(20, 3), y)], dynamic_shapes=[{0: Dim("rows", max=20)}, None])
