"""Cases that log their name and the flags that they ran with."""

import os

from absl.testing import absltest


def log(name: str) -> None:
    with open(os.environ["MEET"] + "/absltest.log", "a") as file:
        file.write(f"{name}={os.environ.get('FLAGS', '')}\n")


class Context(absltest.TestCase):
    def test_kept_a(self) -> None:
        log("a")

    def test_kept_b(self) -> None:
        log("b")

    def test_dropped(self) -> None:
        log("dropped")


class Plain(absltest.TestCase):
    def test_kept_c(self) -> None:
        log("c")

    def test_kept_d(self) -> None:
        log("d")

    def test_dropped(self) -> None:
        log("dropped")


if __name__ == "__main__":
    absltest.main()
