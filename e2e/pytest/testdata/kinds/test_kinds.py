"""One item for each way that an item can end.

>>> 1 + 1
2
"""

import time
import unittest
import warnings

import pytest


@pytest.fixture
def bad_setup():
    raise RuntimeError("no set-up")


@pytest.fixture
def bad_teardown():
    yield
    raise RuntimeError("no teardown")


def test_passes(record_property, record_testsuite_property, tmp_path):
    record_property("shape", (2, range(3)))
    record_testsuite_property("dtype", "f16")
    (tmp_path / "scratch").write_text("x")


def test_fails():
    print("printed before failing")
    assert [1, 2] == [1, 3]


def test_bad_setup(bad_setup):
    pass


def test_bad_teardown(bad_teardown):
    pass


def test_warns():
    warnings.warn("going away", DeprecationWarning)


@pytest.mark.skip("not today")
def test_marked_skip():
    assert False


@pytest.mark.skipif("1 + 1 == 2", reason="by a string")
def test_string_skip():
    assert False


def test_skips_itself():
    pytest.skip("no such library")


@pytest.mark.xfail(reason="known")
def test_xfails():
    assert False


@pytest.mark.xfail(strict=True)
def test_strict_xpass():
    pass


@pytest.mark.parametrize("word", {"alpha", "a b[c]::d", "é"})
def test_set_of_parameters(word):
    assert word != "alpha"


class Case(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.began = time.time()

    def test_class_fixture(self):
        self.assertTrue(self.began)

    def test_subtests(self):
        for i in range(3):
            with self.subTest(i=i):
                self.assertNotEqual(i, 1)

    @unittest.skip("by unittest")
    def test_skip(self):
        self.fail()

    @unittest.expectedFailure
    def test_expected_failure(self):
        self.fail()
