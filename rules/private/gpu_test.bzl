"""gpu_test: the user's target, and in front of it a test that runs its executable.

A `resources:gpu` tag fails unless a flag declares that resource, and a tag cannot depend on a flag.
A rule's ExecutionInfo can, but only our own rule can return it. The same rule states the needs for
tests whose rules have no `env`, and keeps them away from every compile.
"""

load(":needs.bzl", "check_needs", "remote_test_properties", "reservation", "takes_whole_gpus", "wrapper_variables")
load(":text.bzl", "refuse", "refuse_value")

# What Bazel reads from the test target itself, and not from its providers.
_TEST_ATTRIBUTES = ["args", "compatible_with", "data", "deprecation", "exec_compatible_with", "flaky", "local", "restricted_to", "size", "timeout", "toolchains"]

# `gpushard bazel` queues by resource from Bazel 7.1. A macro cannot ask for the version, only for what it brought.
_QUEUES_BY_RESOURCE = hasattr(native, "repo_name") and hasattr(native, "starlark_doc_extract")

def gpu_test(name, rule, gpus = None, gpu_memory = None, exclusive = False, arch = None, remote_properties = None, **kwargs):
    """Declares a test with the GPUs that it needs. None of the needs can be a select().

    Args:
      name: the test to run. The rule's own target is NAME.actual, tagged manual.
      rule: any test rule, such as cc_test, or a macro that declares one test under the name it is given.
      gpus: a number, or "all". 0 hides every GPU, and more than 1 takes whole GPUs.
        By default the settings and the tags decide, which comes to 1 unless they say otherwise.
      gpu_memory: the memory needed on each GPU, such as "20GiB". By default the test's share.
      exclusive: whether nothing else may run on the test's GPUs.
      arch: the only architecture to run on, such as "gfx942" or "sm_90".
      remote_properties: what your remote executor calls each need, such as {"gpus": "gpu_count"}.
        Needs left out are not sent. By default gpu-count, gpu-memory, gpu-exclusive and gpu-arch.
      **kwargs: the rule's attributes.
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
    env = attributes.get("env")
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

    # Read back, since a macro may add tags, arguments or variables of its own.
    actual = name + ".actual"
    declared = _declare_one_test(macro, name, rule, dict(attributes, name = actual, tags = list(tags) + ["manual"]))
    copied = {key: declared[key] for key in _TEST_ATTRIBUTES if declared.get(key)}
    if declared.get("shard_count", -1) != -1:
        copied["shard_count"] = declared["shard_count"]
    if "test" in declared.get("exec_group_compatible_with", {}):  # Bazel 8 and later
        copied["exec_group_compatible_with"] = {"test": declared["exec_group_compatible_with"]["test"]}

    # One "manual" is ours. Any other is the user's or the macro's.
    all_tags = list(declared["tags"])
    if "manual" not in all_tags:
        refuse(macro, name, "rule", "must pass on its tags, or the test would run twice")
    all_tags.remove("manual")
    if "manual" in tags and "manual" not in all_tags:
        all_tags.append("manual")
    if any([tag.startswith("resources:gpu:") for tag in all_tags]):
        refuse(macro, name, "tags", "holds a resources:gpu tag, which gpus decides; remove it")
    if takes_whole_gpus(needs) and not _QUEUES_BY_RESOURCE and "exclusive-if-local" not in all_tags:
        all_tags.append("exclusive-if-local")

    _gpu_test(
        name = name,
        actual = actual,
        env = declared.get("env", {}),
        env_inherit = declared.get("env_inherit", []),
        exec_properties = _test_properties(properties, declared.get("exec_properties", {})),
        needs = needs,
        tags = all_tags,
        visibility = attributes.get("visibility"),
        **copied
    )

def _declare_one_test(macro, name, rule, attributes):
    """Calls the rule and returns its target. A second test would be tagged manual too, and never run."""
    if type(rule) == "rule":  # spares a large package the search
        rule(**attributes)
        added = [attributes["name"]]
    else:
        before = native.existing_rules()
        rule(**attributes)
        added = [target for target in native.existing_rules() if target not in before]
    tests = [target for target in added if native.existing_rule(target)["kind"].endswith("_test")]
    if tests != [attributes["name"]]:
        refuse(macro, name, "rule", "must declare one test under the name it is given, but declared %s; give such tests their needs with [[test]] in gpushard.toml" %
                                    (", ".join(tests) or "no test"))
    return native.existing_rule(attributes["name"])

def _is_python_rule(rule):
    """Goes by the name that a rule or macro prints, such as <function py_test from ...>."""
    return "py" in str(rule).split(" from ")[0]

def _test_properties(ours, users):
    """Lets the user's properties win, and drops those of groups such as cpp_link, which our rule does not have."""
    if type(users) != "dict":
        return ours | users
    ours = {key: value for key, value in ours.items() if key.removeprefix("test.") not in users}
    return ours | {key: value for key, value in users.items() if "." not in key or key.startswith("test.")}

def _expand(ctx, value):
    """Expands a variable as the built-in test rules do, for which $(location) is a path in the runfiles."""
    value = value.replace("$(location ", "$(rootpath ").replace("$(locations ", "$(rootpaths ")
    return ctx.expand_make_variables("env", ctx.expand_location(value, ctx.attr.data), {})

def _gpu_test_impl(ctx):
    actual = ctx.attr.actual
    executable = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.symlink(output = executable, target_file = ctx.executable.actual, is_executable = True)
    runfiles = ctx.runfiles([ctx.executable.actual] + ctx.files.data).merge_all(
        [target[DefaultInfo].default_runfiles for target in [actual] + ctx.attr.data],
    )

    # Bazel's built-in rules have `env` but do not provide it.
    provided = actual[RunEnvironmentInfo] if RunEnvironmentInfo in actual else RunEnvironmentInfo()
    env = {key: _expand(ctx, value) for key, value in ctx.attr.env.items() if key not in provided.environment} | provided.environment
    inherited = ctx.attr.env_inherit + provided.inherited_environment
    if ctx.attr.needs.get("gpus") == "all":
        inherited.append("GPUSHARD_POOL_SIZE")  # so that a pass on two GPUs is not served for eight

    requirements = {}
    if type(testing.ExecutionInfo) == "Provider" and testing.ExecutionInfo in actual:  # only a function in Bazel 6
        requirements.update(actual[testing.ExecutionInfo].requirements)
    amount = reservation(ctx.attr.needs, ctx.var)
    if amount:
        requirements["resources:gpu:" + amount] = ""

    return [
        DefaultInfo(executable = executable, runfiles = runfiles),
        RunEnvironmentInfo(env | wrapper_variables(ctx.attr.needs), inherited),
        testing.ExecutionInfo(requirements),
    ] + ([actual[InstrumentedFilesInfo]] if InstrumentedFilesInfo in actual else [])

_gpu_test = rule(
    implementation = _gpu_test_impl,
    doc = "Runs another test's executable with GPU needs.",
    attrs = {
        "actual": attr.label(executable = True, cfg = "target", mandatory = True),
        "data": attr.label_list(allow_files = True),
        "env": attr.string_dict(),
        "env_inherit": attr.string_list(),
        # `gpushard bazel` queries for this attribute by name.
        "needs": attr.string_dict(),
        # Bazel finds its coverage tools under these two names.
        "_collect_cc_coverage": attr.label(default = "@bazel_tools//tools/test:collect_cc_coverage", cfg = "exec"),
        "_lcov_merger": attr.label(default = configuration_field("coverage", "output_generator"), executable = True, cfg = "exec"),
    },
    test = True,
)
