"""200 PyTorch tests, of which one indexes out of range and so poisons its process's CUDA context."""

import os

import pytest
import torch


@pytest.mark.parametrize("i", range(200))
def test_gather(i):
    values = torch.arange(200, device="cuda")
    picked = values[torch.tensor([10_000 if i == 5 else i], device="cuda")]
    # With UNREAD set, the bad test never waits for its kernel, so its fault would land on a later one.
    if i != 5 or "UNREAD" not in os.environ:
        assert picked.item() == i
