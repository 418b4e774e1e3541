"""A test's needs: checked once, then spelled for the wrapper, Bazel's scheduler and remote workers."""

load(":text.bzl", "refuse", "refuse_value")

# The wrapper has the same limits.
_MAX_GPUS = 1024
_MAX_BYTES = 1 << 50

_REMOTE_PROPERTIES = {
    "arch": "gpu-arch",
    "exclusive": "gpu-exclusive",
    "gpu_memory": "gpu-memory",
    "gpus": "gpu-count",
}

def check_needs(macro, name, gpus, gpu_memory, exclusive, arch):
    """Refuses wrong needs.

    Args:
      macro: the macro that the user called, for errors.
      name: the target's name, for errors.
      gpus: see gpu_test.
      gpu_memory: see gpu_test.
      exclusive: see gpu_test.
      arch: see gpu_test.

    Returns:
      The needs that were stated, as text, by attribute name.
    """
    if gpus not in [None, "all"] and (type(gpus) != "int" or gpus < 0 or gpus > _MAX_GPUS):
        refuse_value(macro, name, "gpus", 'a number from 0 to %d, or "all"' % _MAX_GPUS, gpus)
    if gpu_memory != None and not _bytes(gpu_memory):
        refuse_value(macro, name, "gpu_memory", 'a size such as "512MiB" or "20GiB"', gpu_memory)
    if type(exclusive) != "bool":
        refuse_value(macro, name, "exclusive", "True or False", exclusive)
    if arch != None and not (type(arch) == "string" and arch.replace("_", "").isalnum()):
        refuse_value(macro, name, "arch", 'one architecture, such as "gfx942" or "sm_90"', arch)

    others = {"arch": arch, "exclusive": "true" if exclusive else None, "gpu_memory": gpu_memory}
    needs = {attribute: value for attribute, value in others.items() if value}
    if gpus == 0 and needs:
        refuse(macro, name, needs.keys()[0], "means nothing with gpus = 0; remove one of them")
    if gpus != None:
        needs["gpus"] = str(gpus)
    return needs

def _bytes(size):
    """Reads a size with a unit, always a power of 1024. Returns 0 for anything else."""
    if type(size) != "string":
        return 0
    text = size.lower().removesuffix("b").removesuffix("i")
    number, unit = text[:-1].strip(), text[-1:]
    if not number.replace(".", "", 1).isdigit() or unit not in ["k", "m", "g", "t"]:
        return 0
    count = float(number) * (1024 << 10 * "kmgt".index(unit))
    return int(count) if count <= _MAX_BYTES else 0

def wrapper_variables(needs):
    """Returns the environment that tells the wrapper."""
    names = {"arch": "ARCH", "exclusive": "EXCLUSIVE", "gpu_memory": "MEMORY", "gpus": "COUNT"}
    return {"GPUSHARD_TEST_" + names[attribute]: value for attribute, value in needs.items()}

def takes_whole_gpus(needs):
    """Reports whether the test shares its GPUs with no other."""
    return needs.get("gpus", "1") not in ["0", "1"] or "exclusive" in needs

def reservation(needs, defines):
    """Says how much of the resource `gpu` the test reserves.

    Args:
      needs: from check_needs.
      defines: the values of --define, by which `gpushard bazel` describes the pool.

    Returns:
      The amount as text, or None to ask for nothing. Bazel fails a test that asks for an undeclared resource.
    """
    pool = _number(defines, "gpushard_gpus")
    if not pool:
        return None
    gpus = needs.get("gpus", "1")
    if gpus == "all":
        return str(pool)
    if gpus == "0" or takes_whole_gpus(needs):
        return gpus

    tests_per_gpu = _number(defines, "gpushard_tests_per_gpu") or 1
    vram = _number(defines, "gpushard_vram_bytes")
    if "gpu_memory" in needs:
        tests_per_gpu = min(tests_per_gpu, vram // _bytes(needs["gpu_memory"]))
    if tests_per_gpu <= 1:
        return "1"

    # Just under the share, so that rounding never takes the sum past the total.
    return "0." + str(1000000000 + 999999999 // tests_per_gpu)[1:]

def _number(defines, name):
    text = defines.get(name, "0")
    if not text.isdigit():
        fail("--define=%s must be a whole number, not %r" % (name, text))
    return int(text)

def remote_test_properties(macro, name, needs, names):
    """Spells the needs for a remote executor.

    Args:
      macro: the macro that the user called, for errors.
      name: the target's name, for errors.
      needs: from check_needs.
      names: gpu_test's remote_properties.

    Returns:
      exec_properties that apply to the test action alone.
    """
    if names == None:
        names = _REMOTE_PROPERTIES
    if type(names) != "dict" or any([key not in _REMOTE_PROPERTIES or type(value) != "string" or not value for key, value in names.items()]):
        refuse_value(macro, name, "remote_properties", "a dict from any of %s to a property's name" % ", ".join(_REMOTE_PROPERTIES), names)
    needs = {"gpus": "1"} | needs
    if needs["gpus"] == "0":
        return {}
    return {"test." + names[attribute]: value for attribute, value in needs.items() if attribute in names}
