"""Complex tensors, which become pairs of real ones, and Fourier transforms."""

import pytest
import torch
from torch import fft
from torch.export import Dim

from harness import Fn, check, refused

both_forms = pytest.mark.parametrize("decompose", [False, True])


def as_real(*results):
    return [torch.view_as_real(z.resolve_conj()) if z.is_complex() else z for z in results]


@both_forms
def test_arithmetic(decompose):
    def body(x, y):
        z, w = torch.view_as_complex(x), torch.polar(y.abs(), y)
        return as_real(
            *(z * w, z * y, z / w, 2 / z, z * 1j, z + y, 1 - z, z.add(w, alpha=2j), -z, z.conj(), z @ w.mH),
            *(z.abs(), z.angle(), z.real, z.imag, z.exp(), z.log(), z.sqrt(), z**2, z**w, z.sin(), z.cosh(), z == w),
            *(torch.ones_like(z), torch.nn.functional.pad(z, (1, 1), value=2), torch.cat([z, w]).flip(0), z.tril()),
        )

    check(body, torch.randn(3, 4, 2), torch.randn(3, 4), decompose=decompose)


def test_rotary_embeddings_are_delegated():
    def body(x, freqs_cis):
        return torch.view_as_real(torch.view_as_complex(x.reshape(2, 5, -1, 2)) * freqs_cis).flatten(2)

    check(Fn(body, freqs_cis=torch.polar(torch.ones(5, 4), torch.randn(5, 4))), torch.randn(2, 5, 8), delegated=True)


def test_writes_show_on_both_sides_of_a_complex_view():
    def body(x):
        pairs = x + 1
        z = torch.view_as_complex(pairs)
        z[1:] *= 2j
        z.imag[0] = 5
        pairs[2] += 1
        return as_real(pairs, z, z.real)

    check(body, torch.randn(3, 4, 2))


@both_forms
def test_transforms(decompose):
    def body(x):
        z = torch.complex(x, x.flip(0))
        return as_real(
            *(fft.fft(x), fft.fft(z, 9, 0, "ortho"), fft.ifft(z, 4), fft.rfft(x, norm="forward"), fft.rfft(x, 7)),
            *(fft.irfft(z), fft.irfft(z, 7), fft.hfft(z), fft.ihfft(x), fft.fft2(z), fft.rfft2(x), fft.irfft2(z)),
            *(fft.ifftn(z, (2, 7)), fft.hfftn(z), fft.ihfftn(x), fft.fftshift(z), fft.ifftshift(x, 1), fft.fftfreq(5)),
        )

    check(body, torch.randn(3, 5, 6), decompose=decompose)


@pytest.mark.parametrize("length", [1024, 1155, 521])
def test_long_transforms(length):
    check(lambda x: as_real(fft.rfft(x), fft.irfft(fft.rfft(x) * 1j, length)), torch.randn(2, length), delegated=True)


def test_a_length_that_varies():
    shapes = [{1: Dim("n", min=4, max=20)}]
    check(lambda x: as_real(fft.fft(x)), torch.randn(2, 8), more=[torch.randn(2, 13)], dynamic_shapes=shapes)


def test_a_long_prime_length_is_refused():
    refused(lambda x: fft.rfft(x).abs(), torch.randn(10007), match="large prime factor")


@both_forms
def test_short_time_transforms(decompose):
    def body(x, window):
        z = torch.stft(x, 16, 4, 12, window, return_complex=True)
        plain = torch.stft(
            x[0], 16, 5, window=torch.ones(16), center=False, normalized=True, onesided=False, return_complex=True
        )
        return as_real(z, plain, torch.istft(z * 1j, 16, 4, 12, window), torch.istft(z, 16, 4, 12, window, length=50))

    check(Fn(body, window=torch.hann_window(12)), torch.randn(2, 64), decompose=decompose)


def test_a_spectrogram_of_any_length():
    def body(x, window):
        return torch.stft(x, 16, 4, window=window, return_complex=True).abs() ** 2

    model, shapes = Fn(body, window=torch.hann_window(16)), [{1: Dim.DYNAMIC}]
    check(model, torch.randn(2, 64), more=[torch.randn(2, 41)], dynamic_shapes=shapes, flags=["--bound", "100"])
