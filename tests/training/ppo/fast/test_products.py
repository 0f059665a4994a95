import numba
import numpy as np
import pytest

from training.ppo.fast import products
from training.ppo.fast.products import ADD, ADD_TRANSPOSED, SET


@pytest.mark.parametrize("tiled", [False, True])
def test_every_shape_of_product_is_numpys_and_stays_within_its_output(monkeypatch, tiled):
    monkeypatch.setattr(products, "BEAT_BLAS", tiled)
    multiply, rng = numba.njit(products.multiply), np.random.default_rng(0)
    for _ in range(300):
        rows, inner, columns = rng.choice([1, 3, 4, 7, 16, 48, 50, 128], 3).tolist()
        how = rng.choice([SET, ADD, ADD_TRANSPOSED])
        a, b, before = (rng.standard_normal(128 * 128 + 1, np.float32)[1:] for _ in range(3))
        multiply(a, b, out := before.copy(), (rows, inner, columns), how)
        left, size = a[: rows * inner], rows * columns
        left = left.reshape(inner, rows).T if how == ADD_TRANSPOSED else left.reshape(rows, inner)
        product = (left @ b[: inner * columns].reshape(inner, columns)).ravel()
        np.testing.assert_allclose(out[:size], product + (how != SET) * before[:size], atol=1e-4)
        np.testing.assert_array_equal(out[size:], before[size:])
