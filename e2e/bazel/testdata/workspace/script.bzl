"""Tests, tools and builds made of shell text, which need nothing from a registry."""

# meet NAME N returns once N tests have called it with that name, which proves that they ran at once.
_PRELUDE = """#!/bin/bash
set -eu
meet() {
  mkdir -p "$MEET/$1" && mktemp -p "$MEET/$1" >/dev/null
  until [ "$(ls "$MEET/$1" | wc -l)" -ge "$2" ]; do sleep 0.05; done
}
"""

def _script_impl(ctx):
    executable = ctx.actions.declare_file(ctx.label.name + ".sh")
    ctx.actions.write(executable, _PRELUDE + ctx.attr.script, is_executable = True)
    return [
        DefaultInfo(executable = executable, runfiles = ctx.runfiles(ctx.files.data)),
        RunEnvironmentInfo(ctx.attr.env, ctx.attr.env_inherit),
        coverage_common.instrumented_files_info(ctx, source_attributes = ["data"]),
    ]

_ATTRS = {"script": attr.string(), "data": attr.label_list(allow_files = True), "env": attr.string_dict(), "env_inherit": attr.string_list()}
_MERGER = attr.label(default = configuration_field("coverage", "output_generator"), cfg = "exec", executable = True)
script_test = rule(implementation = _script_impl, attrs = dict(_ATTRS, _lcov_merger = _MERGER), test = True)
script_binary = rule(implementation = _script_impl, attrs = _ATTRS, executable = True)
