"""gpushard_runner: the wrapper and its settings as one target."""

load(":text.bzl", "quote")

# Bazel starts it in the test's runfiles, which hold ours.
_SCRIPT = """#!/bin/sh
here=${{TEST_SRCDIR:-$0.runfiles}}/{workspace}
exec "$here"/{gpushard} run --settings "$here"/{settings} "$@"
"""

def _gpushard_runner_impl(ctx):
    script = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.write(script, is_executable = True, content = _SCRIPT.format(
        workspace = quote(ctx.workspace_name),
        gpushard = quote(ctx.executable._gpushard.short_path),
        settings = quote(ctx.file.settings.short_path),
    ))
    runfiles = ctx.runfiles([ctx.executable._gpushard, ctx.file.settings] + ctx.files.data)
    return [DefaultInfo(
        executable = script,
        runfiles = runfiles.merge_all([target[DefaultInfo].default_runfiles for target in ctx.attr.data]),
    )]

gpushard_runner = rule(
    implementation = _gpushard_runner_impl,
    doc = "A target for --run_under that carries its settings, so that an edit to them runs the tests again.",
    attrs = {
        "data": attr.label_list(doc = "Files that the settings name, such as a health check.", allow_files = True),
        # `gpushard bazel` queries for this rule and this attribute by name.
        "settings": attr.label(doc = "The gpushard.toml.", allow_single_file = [".toml"], mandatory = True),
        "_gpushard": attr.label(default = "//tools/gpushard", executable = True, allow_files = True, cfg = "target"),
    },
    executable = True,
)
