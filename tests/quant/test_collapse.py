"""What quantizing would ruin is left exact, or raised, with no flag."""

import torch
import torch.nn.functional as F
from torch import nn

from harness import Fn
from quantizing import Subject


def test_a_spectrogram_stays_exact(tmp_path):
    def body(wave, bank, head):
        power = torch.stft(wave, 64, 32, window=torch.hann_window(64), return_complex=True).abs() ** 2
        return head((bank(power.mT) + 1e-10).log())

    bank = nn.Linear(33, 16, bias=False)
    bank.weight.data = torch.eye(16, 33) + torch.eye(33)[8:24] / 3
    tones = [(torch.arange(1024) * pitch).sin()[None] + torch.randn(1, 1024) / 1000 for pitch in torch.rand(8)]
    subject = Subject(Fn(body, bank=bank, head=nn.Linear(16, 16)), tones, tmp_path).save()
    assert subject.quantize("int8", "--min-snr", "-100") > 30
    reasons = " ".join(layer["reason"] for layer in subject.report["layers"])
    assert "Fourier transform" in reasons and "ahead of a logarithm" in reasons
    assert subject.precisions()["head"].startswith("8-bit")


def test_logits_ahead_of_log_softmax_are_quantized(tmp_path):
    net = Fn(lambda x, layer: layer(x).softmax(-1).log() + F.softplus(layer(x)), layer=nn.Linear(64, 16))
    subject = Subject(net, list(torch.randn(4, 8, 64)), tmp_path).save()
    subject.quantize("int8")
    assert subject.precisions()["layer"].startswith("8-bit")


def test_a_layer_with_no_bias_keeps_silence(tmp_path):
    subject = Subject(nn.Linear(64, 64, bias=False), list(torch.rand(4, 16, 64) + 1), tmp_path).save()
    subject.quantize("int8")
    assert not subject.outputs_on([torch.zeros(16, 64)])[0][0].any()


def one_fragile_layer(tmp_path, depth):
    """Its input has a common part, which it takes out again, so its own result is no noisier than another's."""

    def body(x, layers):
        for k, layer in enumerate(layers):
            x = x + (layer(x + 1000) - 1000 * layer.weight.sum(1) if k == depth // 3 else layer(x).tanh() / 10)
        return x

    layers = nn.ModuleList(nn.Linear(32, 32, bias=False) for _ in range(depth))
    return Subject(Fn(body, layers=layers), list(torch.randn(8, 16, 32)), tmp_path).save()


def test_layers_are_ranked_by_what_they_do_to_the_output(tmp_path):
    assert "worst layers: layers.3 (" in one_fragile_layer(tmp_path, 9).calibrate("int8", "--min-snr", "-100")


def test_the_guilty_layer_among_many_is_raised(tmp_path):
    subject = one_fragile_layer(tmp_path, 90)
    assert "raised 1 layer to keep an output from collapsing" in subject.calibrate("int8")
    assert "float" in subject.precisions()["layers.30"]
    assert subject.snr_on(list(torch.randn(4, 16, 32))) > 26


def test_a_logarithm_keeps_no_whole_network_in_float(tmp_path):
    def body(x, layers):
        for layer in layers:
            x = x + layer(x)
        return x.square().mean(-1).log()

    net = Fn(body, layers=nn.ModuleList(nn.Linear(32, 32) for _ in range(3)))
    subject = Subject(net, list(torch.randn(8, 8, 32)), tmp_path).save()
    subject.calibrate("int8")
    assert subject.precisions()["layers.0"].startswith("8-bit")
