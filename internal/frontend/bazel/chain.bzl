"""Puts what gpushard needs around the user's own --run_under into each test's runfiles."""

def _chain_impl(ctx):
    script = ctx.actions.declare_file(ctx.label.name)

    # The wrapper keeps its own path, by which it may look for its files.
    path = "'" + ctx.executable.actual.short_path.replace("'", "'\\''") + "'"
    ctx.actions.write(script, '#!/usr/bin/env bash\nexec "$TEST_SRCDIR/$TEST_WORKSPACE/"%s "$@"\n' % path, is_executable = True)
    links = {"gpushard.chained": script, "gpushard.users_wrapper": ctx.executable.actual}
    runfiles = ctx.runfiles([ctx.executable.actual], root_symlinks = links)
    return [DefaultInfo(runfiles = runfiles.merge(ctx.attr.actual[DefaultInfo].default_runfiles))]

chain = rule(
    implementation = _chain_impl,
    doc = "Gives an executable a name that is the same in every Bazel, since only the first word of --run_under can be a label.",
    attrs = {"actual": attr.label(executable = True, allow_files = True, cfg = "target")},
)

def _pin_impl(ctx):
    return [DefaultInfo(runfiles = ctx.runfiles(symlinks = {"gpushard.pin": ctx.file.script}))]

pin = rule(
    implementation = _pin_impl,
    doc = "Puts the script that restores a test's masks beside the test.",
    attrs = {"script": attr.label(allow_single_file = True)},
)
