"""A test rule that needs nothing from a registry. Any test rule works the same under gpushard."""

def _example_test_impl(ctx):
    executable = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.symlink(output = executable, target_file = ctx.file._script, is_executable = True)
    return [DefaultInfo(executable = executable)]

example_test = rule(
    implementation = _example_test_impl,
    doc = "Runs show_gpu.sh.",
    attrs = {"_script": attr.label(default = "//:show_gpu.sh", allow_single_file = True)},
    test = True,
)
