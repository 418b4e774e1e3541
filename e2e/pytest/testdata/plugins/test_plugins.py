import time

import kernels
import pytest
from absl.testing import absltest, parameterized

tries = []


@pytest.mark.flaky(reruns=2)
def test_passes_at_the_second_try():
    tries.append(1)
    assert len(tries) == 2


@pytest.mark.timeout(0.2)
def test_too_slow():
    time.sleep(600)


def test_subtests(subtests):
    for i in range(3):
        with subtests.test(i=i):
            assert i != 2


class KernelTest(parameterized.TestCase):
    @parameterized.named_parameters(("add", kernels.add, 5), ("multiply", kernels.multiply, 6))
    def test_kernel(self, kernel, want):
        self.assertEqual(kernel(2, 3), want)

    @absltest.skipIf(True, "by absl")
    def test_skipped(self):
        self.fail()
