"""Small JAX and PyTorch tests that fail unless they run on a GPU."""

import time


def test_jax():
    import jax
    import jax.numpy as jnp

    assert [device.platform for device in jax.devices()] == ["gpu"]
    ones = jnp.ones((4096, 4096))
    end = time.monotonic() + 3  # long enough for tests that start together to overlap
    while time.monotonic() < end:
        assert float((ones @ ones)[0, 0]) == 4096


def test_torch():
    import torch

    assert torch.cuda.device_count() == 1
    ones = torch.ones(4096, 4096, device="cuda")
    assert (ones @ ones)[0, 0].item() == 4096
