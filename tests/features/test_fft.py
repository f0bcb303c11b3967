import numpy as np
import pytest

from asrtrain.features.fft import LANES, PowerSpectra


@pytest.mark.parametrize("size", [2, 4, 8, 16, 256, 400, 512, 1024, 2048])
def test_power_spectra_are_those_of_numpy_in_double_precision(size):
    frames = np.random.default_rng(0).standard_normal((2 * LANES, size), np.float32)
    truth = np.abs(np.fft.fft(frames.astype(np.float64))[:, : size // 2]) ** 2
    powers = PowerSpectra(size)(frames).transpose(0, 2, 1).reshape(truth.shape)
    np.testing.assert_allclose(powers, truth, rtol=0, atol=1e-5 * size)
