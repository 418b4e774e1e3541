"""Names the folder of each JIT cache by the content of its compiler, as this Python would load it.

Run as a program, it prints the names as JSON. The run's own file, run.json, is described in Go's
package jit.
"""

from __future__ import annotations

import fcntl
import glob
import hashlib
import importlib.util
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Dict, Iterator

# One library can be a gigabyte, so its pieces are hashed in parallel.
PIECE_SIZE = 4 << 20

# A compiler's files: the path of each, by a name that does not depend on where it is installed.
Files = Dict[str, str]


def _walk(name: str, path: str) -> Iterator[tuple[str, str]]:
    if os.path.isfile(path):
        yield name, path
    for folder, subfolders, files in os.walk(path, followlinks=True):
        subfolders[:] = [sub for sub in subfolders if sub != "__pycache__"]
        for file in files:
            found = os.path.join(folder, file)
            if os.path.isfile(found):
                yield name + found[len(path) :], found


def _package_paths(name: str) -> list[str]:
    try:
        spec = importlib.util.find_spec(name)
    except ValueError:  # a stand-in in sys.modules
        return []
    if spec is None:
        return []
    return list(spec.submodule_search_locations or filter(None, [spec.origin]))


def _packages(*names: str) -> Files:
    files: Files = {}
    for name in names:
        for path in reversed(_package_paths(name)):  # the first of a namespace package's folders wins
            files.update(_walk(name, path))
    return files


def _matching(folders: list[str], *patterns: str) -> Files:
    files: Files = {}
    for folder in reversed(folders):
        for pattern in patterns:
            for path in glob.glob(os.path.join(glob.escape(folder or "."), pattern)):
                if not path.endswith("-info"):
                    files.update(_walk(os.path.relpath(path, folder or "."), path))
    return files


def _miopen(library_folders: list[str]) -> Files:
    """Takes every copy that the loader might choose, and what it compiles with."""
    folders = [*filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")), *library_folders]
    folders += [os.path.join(path, "lib") for path in _package_paths("torch")]
    for entry in sys.path:
        folders += sorted(glob.glob(os.path.join(glob.escape(entry or "."), "_rocm_sdk_*", "lib")))
    paths = []
    for pattern in ("libMIOpen.so*", "libamd_comgr.so*", "libhiprtc.so*"):
        for folder in folders:
            paths += sorted(map(os.path.realpath, _matching([folder], pattern).values()))
        if not paths:
            break
    return {str(place): path for place, path in enumerate(dict.fromkeys(paths))}


def _compiler_parts(cache: str, run: dict[str, Any]) -> list[Files]:
    """Returns the compiler itself, which has no files if it is absent, and then what it works with."""
    if cache == "miopen":
        return [_miopen(run["library_folders"])]
    if cache == "triton":
        return [_packages("triton")]
    if cache == "inductor":
        return [_packages("torch"), _packages("triton")]
    # The jax package only writes the program, which JAX's own keys hold. Its edits keep their hits.
    backends = _matching(sys.path, "jax_cuda*", "jax_rocm*", "nvidia/*/bin/ptxas")
    return [_packages("jaxlib"), {**_packages("jax_plugins"), **backends}]


def _hash_piece(piece: tuple[str, int]) -> str:
    with open(piece[0], "rb") as file:
        file.seek(piece[1])
        return hashlib.sha256(file.read(PIECE_SIZE)).hexdigest()


def _hash_list(items: list[Any]) -> str:
    return hashlib.sha256(json.dumps(items).encode()).hexdigest()[:32]


def _content_digest(files: Files, remembered: str) -> str:
    """Reads the files only if one has changed. Their change times, unlike others, cannot be set."""
    names = sorted(files)
    paths = [files[name] for name in names]
    states = [(s.st_dev, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(os.stat, paths)]
    with open(os.path.join(remembered, _hash_list([names, states])), "a+") as memo:
        fcntl.flock(memo, fcntl.LOCK_EX)  # workers start together, and one reading is enough
        memo.seek(0)
        digest = memo.read()
        if not digest:
            sizes = [state[2] for state in states]
            pieces = [(path, at) for path, size in zip(paths, sizes) for at in range(0, size, PIECE_SIZE)]
            with ThreadPoolExecutor(16) as pool:
                digest = _hash_list([names, sizes, list(pool.map(_hash_piece, pieces))])
            memo.write(digest)
    return digest


def _folder_name(cache: str, run: dict[str, Any]) -> str | None:
    parts = _compiler_parts(cache, run)
    if not parts[0]:
        return None
    return cache + "-" + _hash_list([_content_digest(files, run["digests"]) for files in parts])


def _read_run(folder: str) -> dict[str, Any]:
    with open(os.path.join(folder, "run.json"), encoding="utf-8") as file:
        run: dict[str, Any] = json.load(file)
    return run


def choose_folders(caches: list[str]) -> None:
    """Corrects those of the caches' variables that gpushard has set, and notes each folder as used."""
    folder = os.path.abspath(os.path.join(__file__, "..", "..", ".."))
    run = _read_run(folder)
    for cache in caches:
        ours = [
            name
            for name in run["variables"][cache]
            if os.environ.get(name, "").startswith(run["root"] + os.sep)
        ]
        if not ours:
            continue
        name = _folder_name(cache, run)
        path = os.path.join(run["class"], name) if name else os.path.join(folder, "unkeyed", cache)
        os.makedirs(path, exist_ok=True)
        if name:
            open(os.path.join(folder, "used", name), "a").close()
        os.environ.update(dict.fromkeys(ours, path))


def _main() -> None:
    sys.path[:] = filter(None, sys.path)  # a checkout in the working folder may bear a compiler's name
    run = _read_run(sys.argv[1])
    caches = sys.argv[2:]
    with ThreadPoolExecutor(len(caches)) as pool:
        json.dump(dict(zip(caches, pool.map(lambda cache: _folder_name(cache, run), caches))), sys.stdout)


if __name__ == "__main__":
    _main()
