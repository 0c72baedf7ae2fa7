"""Fourier transforms and windows. Expected values were measured on PyTorch 2.13."""

import numpy as np
import pytest

import tshim as torch


def test_transformed_dimensions_lie_innermost():
    x = torch.empty(4, 5, 6, device="meta")
    assert torch.fft.fft(x, dim=0).stride() == (1, 24, 4)
    assert torch.fft.rfftn(x, dim=(1, 0)).stride() == (1, 3, 15)
    assert torch.fft.ihfftn(x).stride() == (5, 1, 20)


def test_istft_undoes_stft():
    signal, window = np.random.RandomState(0).randn(40).astype(np.float32), torch.hann_window(8)
    spectra = torch.stft(torch.tensor(signal), 8, window=window, return_complex=True)
    assert spectra.shape == (5, 21)
    np.testing.assert_allclose(torch.istft(spectra, 8, window=window).numpy(), signal, atol=1e-5)


def test_istft_refuses_windows_that_leave_gaps():
    with pytest.raises(RuntimeError, match="window overlap add min"):
        torch.istft(torch.ones(5, 21, dtype=torch.complex64), 8, window=torch.zeros(8))
