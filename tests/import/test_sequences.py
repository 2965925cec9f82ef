"""Recurrent layers and attention."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim
from torch.export._patches import register_lstm_while_loop_decomposition

from harness import Fn, check

LAYERS = {
    "lstm": lambda: nn.LSTM(3, 5, num_layers=2, bidirectional=True, batch_first=True),
    "projected": lambda: nn.LSTM(3, 5, proj_size=2, bias=False),
    "gru": lambda: nn.GRU(3, 5, num_layers=2, bidirectional=True, dropout=0.5),
    "tanh": lambda: nn.RNN(3, 5),
    "relu": lambda: nn.RNN(3, 5, nonlinearity="relu", bias=False),
}


@pytest.mark.parametrize("kind", LAYERS)
def test_short_sequence(kind):
    check(LAYERS[kind](), torch.randn(4, 2, 3), delegated=True)


@pytest.mark.parametrize("kind", ["projected", "gru"])
def test_long_sequence(kind):
    check(LAYERS[kind](), torch.randn(130, 1, 3), delegated=False)


def test_dynamic_batch_with_initial_state():
    n = Dim("n", max=6)
    more = [(torch.randn(4, 5, 3), torch.randn(4, 5, 5))]
    check(LAYERS["gru"](), torch.randn(4, 2, 3), torch.randn(4, 2, 5), more=more, dynamic_shapes=[{1: n}, {1: n}])


def test_dynamic_length(monkeypatch):
    # PyTorch remembers which decomposition an earlier export used.
    monkeypatch.setattr(torch.ops.aten.lstm.input, "_dispatch_cache", {})
    more = [torch.randn(2, 9, 3), torch.randn(2, 3, 3)]
    with register_lstm_while_loop_decomposition():
        check(LAYERS["lstm"](), torch.randn(2, 4, 3), more=more, dynamic_shapes=[{1: Dim("n", max=12)}])


def test_cells():
    cells = nn.ModuleList([nn.GRUCell(3, 5), nn.RNNCell(3, 5), nn.RNNCell(3, 5, False, "relu"), nn.LSTMCell(3, 5)])
    model = Fn(lambda x, cells: [(cell(x, cell(x)), cell(x[0])) for cell in cells], cells=cells)
    check(model, torch.randn(2, 3))


@pytest.mark.parametrize("decompose", [False, True])
def test_transformer(decompose):
    def function(x, hidden, net, attention):
        causal = nn.Transformer.generate_square_subsequent_mask(4)
        return net(x, x, tgt_mask=causal, tgt_is_causal=True), attention(x, x + 1, x, key_padding_mask=hidden)

    net, attention = nn.Transformer(8, 2, 1, 1, 16), nn.MultiheadAttention(8, 2, add_bias_kv=True, batch_first=True)
    hidden = torch.tensor([[False, True, False]] * 4)
    check(Fn(function, net=net, attention=attention), torch.randn(4, 3, 8), hidden, decompose=decompose)


def test_fused_layers():
    def function(x, hidden, layer):
        a = layer.self_attn
        weights = (8, 2, a.in_proj_weight, a.in_proj_bias, a.out_proj.weight, a.out_proj.bias)
        rest = [p for part in (layer.norm1, layer.norm2, layer.linear1, layer.linear2) for p in part.parameters()]
        heads = x.unflatten(-1, (2, 4))
        return (
            torch._native_multi_head_attention(x, x, x, *weights, hidden, True, True, 1),
            torch._transformer_encoder_layer_fwd(x, *weights, True, True, 1e-5, *rest, hidden, 1),
            torch._transformer_encoder_layer_fwd(x, *weights, False, False, 1e-5, *rest),
            torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(heads, heads, heads, is_causal=True)[0],
        )

    layer = nn.TransformerEncoderLayer(8, 2, 16).requires_grad_(False)
    check(Fn(function, layer=layer), torch.randn(2, 3, 8), torch.tensor([[False, False, True], [False, False, False]]))


def test_attention_with_a_dynamic_depth():
    more, shapes = [torch.randn(2, 3, 7)], [{2: Dim("d", max=8)}]
    check(lambda x: F.scaled_dot_product_attention(x, x, x), torch.randn(2, 3, 4), more=more, dynamic_shapes=shapes)
