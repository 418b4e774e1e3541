"""gpu_test: the user's target, and in front of it a test that runs its executable.

A `resources:gpu` tag fails unless a flag declares that resource, and a tag cannot depend on a flag.
A rule's ExecutionInfo can, but only our own rule can return it. The same rule gives variables to
tests whose rules have no `env`, and keeps the needs away from every compile.
"""

load(":needs.bzl", "check_needs", "remote_test_properties", "reservation", "takes_whole_gpus", "wrapper_variables")
load(":text.bzl", "refuse", "refuse_value")

# What Bazel reads from the test target itself, and not from its providers.
_TEST_ATTRIBUTES = ["args", "data", "exec_compatible_with", "flaky", "local", "size", "timeout", "toolchains"]

# `gpushard bazel` queues by resource from Bazel 7.1. A macro cannot ask for the version, only for what it brought.
_QUEUES_BY_RESOURCE = hasattr(native, "repo_name") and hasattr(native, "starlark_doc_extract")

def gpu_test(name, rule, gpus = 1, gpu_memory = None, exclusive = False, arch = None, remote_properties = None, **kwargs):
    """Declares a test with the GPUs that it needs. None of the needs can be a select().

    Args:
      name: the test to run. The rule's own target is NAME.actual, tagged manual.
      rule: any test rule, such as cc_test, or a macro that declares one test under the name it is given.
      gpus: a number, or "all". 0 hides every GPU, and more than 1 takes whole GPUs.
      gpu_memory: the memory needed on each GPU, such as "20GiB". By default the test's share.
      exclusive: whether nothing else may run on the test's GPUs.
      arch: the only architecture to run on, such as "gfx942" or "sm_90".
      remote_properties: what your remote executor calls each need, such as {"gpus": "gpu_count"}.
        Needs left out are not sent. By default gpu-count, gpu-memory, gpu-exclusive and gpu-arch.
      **kwargs: the rule's attributes. `env` and `env_inherit` work even if the rule has neither.
    """
    if type(rule) not in ["rule", "function", "builtin_function_or_method", "macro"]:
        refuse_value("gpu_test", name, "rule", "a test rule such as cc_test, without quotes", rule)
    needs = check_needs("gpu_test", name, gpus, gpu_memory, exclusive, arch)
    declare_test("gpu_test", name, rule, needs, remote_test_properties("gpu_test", name, needs, remote_properties), kwargs)

def declare_test(macro, name, rule, needs, properties, attributes):
    """Declares both targets.

    Args:
      macro: the macro that the user called, for errors.
      name: the test's name.
      rule: the user's rule or macro.
      needs: from check_needs.
      properties: from remote_test_properties.
      attributes: the rule's attributes.
    """
    attributes = dict(attributes)
    env, env_inherit = attributes.pop("env", None) or {}, attributes.pop("env_inherit", None) or []
    for variable in wrapper_variables(needs):
        if type(env) == "dict" and variable in env:
            refuse(macro, name, "env", "sets %s, which gpus, gpu_memory, exclusive or arch decides; remove it" % variable)
    tags = attributes.pop("tags", None) or []
    if type(tags) not in ["list", "tuple"]:
        refuse_value(macro, name, "tags", "a list of strings", tags)

    # py_test finds its main file by the target's name, which we change.
    srcs = attributes.get("srcs")
    if type(srcs) == "list" and "main" not in attributes and "main_module" not in attributes:
        for src in srcs:
            if ("/" + str(src).replace(":", "/")).endswith("/%s.py" % name) and _is_python_rule(rule):
                attributes["main"] = src

    actual = name + ".actual"
    rule(name = actual, tags = list(tags) + ["manual"], **attributes)

    # Read back, since a macro may add tags, arguments or variables of its own.
    declared = native.existing_rule(actual)
    if not declared or not declared["kind"].endswith("_test"):
        refuse(macro, name, "rule", "must declare one test under the name it is given, but declared %s; give such tests their needs with [[test]] in gpushard.toml" %
                                    ("a " + declared["kind"] if declared else "no such target"))
    copied = {key: declared[key] for key in _TEST_ATTRIBUTES if declared.get(key)}
    if declared.get("shard_count", -1) != -1:
        copied["shard_count"] = declared["shard_count"]
    all_tags = [tag for tag in declared["tags"] if tag != "manual" or "manual" in tags]
    if any([tag.startswith("resources:gpu:") for tag in all_tags]):
        refuse(macro, name, "tags", "holds a resources:gpu tag, which gpus decides; remove it")
    if takes_whole_gpus(needs) and not _QUEUES_BY_RESOURCE and "exclusive-if-local" not in all_tags:
        all_tags.append("exclusive-if-local")

    _gpu_test(
        name = name,
        actual = actual,
        actual_env = declared.get("env", {}),
        actual_env_inherit = declared.get("env_inherit", []),
        env = env,
        env_inherit = env_inherit,
        exec_properties = properties | _for_test(declared.get("exec_properties", {})),
        needs = needs,
        tags = all_tags,
        visibility = attributes.get("visibility"),
        **copied
    )

def _is_python_rule(rule):
    """Goes by the name that a rule or macro prints, such as <function py_test from ...>."""
    return "py" in str(rule).split(" from ")[0]

def _for_test(properties):
    """Drops the properties of groups such as cpp_link, which our rule does not have."""
    if type(properties) != "dict":
        return properties
    return {key: value for key, value in properties.items() if "." not in key or key.startswith("test.")}

def _expand(ctx, env):
    return {key: ctx.expand_make_variables("env", ctx.expand_location(value, ctx.attr.data), {}) for key, value in env.items()}

def _gpu_test_impl(ctx):
    actual = ctx.attr.actual
    executable = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.symlink(output = executable, target_file = ctx.executable.actual, is_executable = True)
    runfiles = ctx.runfiles([ctx.executable.actual] + ctx.files.data).merge_all(
        [target[DefaultInfo].default_runfiles for target in [actual] + ctx.attr.data],
    )

    # Bazel's built-in rules have `env` but do not provide it.
    if RunEnvironmentInfo in actual:
        env, inherited = actual[RunEnvironmentInfo].environment, actual[RunEnvironmentInfo].inherited_environment
    else:
        env, inherited = _expand(ctx, ctx.attr.actual_env), ctx.attr.actual_env_inherit
    inherited = inherited + ctx.attr.env_inherit
    if ctx.attr.needs["gpus"] == "all":
        inherited.append("GPUSHARD_POOL_SIZE")  # so that a pass on two GPUs is not served for eight

    requirements = {}
    if type(testing.ExecutionInfo) == "Provider" and testing.ExecutionInfo in actual:  # only a function in Bazel 6
        requirements.update(actual[testing.ExecutionInfo].requirements)
    amount = reservation(ctx.attr.needs, ctx.var)
    if amount:
        requirements["resources:gpu:" + amount] = ""

    return [
        DefaultInfo(executable = executable, runfiles = runfiles),
        RunEnvironmentInfo(env | _expand(ctx, ctx.attr.env) | wrapper_variables(ctx.attr.needs), inherited),
        testing.ExecutionInfo(requirements),
    ] + ([actual[InstrumentedFilesInfo]] if InstrumentedFilesInfo in actual else [])

_gpu_test = rule(
    implementation = _gpu_test_impl,
    doc = "Runs another test's executable with GPU needs.",
    attrs = {
        "actual": attr.label(executable = True, cfg = "target", mandatory = True),
        "actual_env": attr.string_dict(),
        "actual_env_inherit": attr.string_list(),
        "data": attr.label_list(allow_files = True),
        "env": attr.string_dict(),
        "env_inherit": attr.string_list(),
        "needs": attr.string_dict(),
        # Bazel finds its coverage tools under these two names.
        "_collect_cc_coverage": attr.label(default = "@bazel_tools//tools/test:collect_cc_coverage", cfg = "exec"),
        "_lcov_merger": attr.label(default = configuration_field("coverage", "output_generator"), executable = True, cfg = "exec"),
    },
    test = True,
)
