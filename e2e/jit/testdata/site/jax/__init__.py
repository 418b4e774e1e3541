"""Stands in for JAX: it reads its cache's folder as it is imported, and keys entries by name alone."""

import os

import jaxlib

CACHE = os.environ.get("JAX_COMPILATION_CACHE_DIR")


def kernel(name, size=0):
    if not CACHE:
        return f"{name}: no cache"
    path = os.path.join(CACHE, name)
    if os.path.exists(path):
        with open(path) as file:
            return f"{name}: hit from the {file.read().strip()} build"
    with open(path, "w") as file:
        file.write(jaxlib.BUILD + " " * size)
    return f"{name}: compiled"
