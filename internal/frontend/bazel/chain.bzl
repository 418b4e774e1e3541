"""Lets gpushard start the user's own --run_under target, since only the flag's first word can be a label."""

def _chain_impl(ctx):
    script = ctx.actions.declare_file(ctx.label.name)

    # The wrapper keeps its own path, by which it may look for its files.
    path = "'" + ctx.executable.actual.short_path.replace("'", "'\\''") + "'"
    ctx.actions.write(script, '#!/usr/bin/env bash\nexec "$TEST_SRCDIR/$TEST_WORKSPACE/"%s "$@"\n' % path, is_executable = True)
    runfiles = ctx.runfiles([ctx.executable.actual], root_symlinks = {"gpushard.chained": script})
    return [DefaultInfo(runfiles = runfiles.merge(ctx.attr.actual[DefaultInfo].default_runfiles))]

chain = rule(
    implementation = _chain_impl,
    doc = "Puts an executable and its runfiles in each test's runfiles, under a name that is the same in every Bazel.",
    attrs = {"actual": attr.label(executable = True, allow_files = True, cfg = "target")},
)
