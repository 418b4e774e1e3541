"""A test rule that needs nothing from a registry, and like Bazel's own does not provide its `env`."""

def _script_test_impl(ctx):
    executable = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.run_shell(
        outputs = [executable],
        command = 'printf "#!/bin/bash\\nset -e\\n%s\\n" "$1" > "$2"',
        arguments = [ctx.attr.script, executable.path],
        mnemonic = "Compile",
    )
    return [DefaultInfo(executable = executable)]

script_test = rule(
    implementation = _script_test_impl,
    attrs = {
        "data": attr.label_list(allow_files = True),
        "env": attr.string_dict(),
        "script": attr.string(default = 'echo "$TEST_TARGET: GPUs [$GPUSHARD_LEASED_GPUS]" $(env | grep ^GPUSHARD_TEST_ | sort)'),
    },
    test = True,
)

def house_test(name, tags = [], args = [], env = {}, **kwargs):
    """Stands for a project's own macro, which adds to what it is given."""
    script_test(name = name, tags = tags + ["house"], args = ["--house"] + args, env = env | {"FLAGS": env["FLAGS"] + " --house"}, **kwargs)

def disabled_test(name, tags = [], **kwargs):
    """Stands for a macro that keeps its test out of wildcards."""
    script_test(name = name, tags = tags + ["manual"], **kwargs)

def twin_test(name, **kwargs):
    """Stands for a macro that declares a second test beside the one named."""
    script_test(name = name, **kwargs)
    script_test(name = name + "_gpu", **kwargs)

def tagless_test(name, **_kwargs):
    """Stands for a macro that forgets its tags."""
    script_test(name = name)

def _main_test_impl(ctx):
    main = ctx.file.main or [src for src in ctx.files.srcs if src.basename == ctx.label.name + ".py"][0]
    executable = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.symlink(output = executable, target_file = main, is_executable = True)
    return [DefaultInfo(executable = executable)]

_main_test = rule(
    implementation = _main_test_impl,
    attrs = {"main": attr.label(allow_single_file = True), "srcs": attr.label_list(allow_files = True)},
    test = True,
)

def small_py_test(name, **kwargs):
    """Like py_test, finds its main file by its name."""
    _main_test(name = name, **kwargs)
