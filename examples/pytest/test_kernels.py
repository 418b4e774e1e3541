"""Stands in for a GPU suite: each test checks what it was given, and keeps it for a moment."""

import os
import time

import pytest


def leased_gpus():
    return [gpu for gpu in os.environ["GPUSHARD_LEASED_GPUS"].split(",") if gpu]


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16", "i8"])
@pytest.mark.parametrize("kernel", ["gemm", "attention", "softmax"])
def test_kernel(kernel, dtype):
    assert len(leased_gpus()) == 1
    time.sleep(1)


@pytest.mark.gpushard(count=2)
def test_all_reduce():
    assert len(leased_gpus()) == 2
