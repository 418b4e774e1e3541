"""lit_test_suite: one Bazel test for each lit file."""

load(":gpu_test.bzl", "declare_test")
load(":needs.bzl", "check_needs", "remote_test_properties")
load(":text.bzl", "quote", "refuse", "refuse_value")

_MACRO = "lit_test_suite"

def lit_test_suite(
        name,
        srcs,
        lit,
        config = "lit.cfg.py",
        tools = [],
        data = [],
        suffix = ".test",
        gpus = None,
        gpu_memory = None,
        exclusive = False,
        arch = None,
        remote_properties = None,
        **kwargs):
    """Declares the test FILE.test for each lit file, and a test_suite of them.

    Args:
      name: the test_suite's name.
      srcs: the lit files, as paths in this package.
      lit: your lit, as an executable target or file.
      config: the suite's lit.cfg.py or lit.site.cfg.py, in a folder at or above the files. It may be generated.
      tools: executables that RUN lines call by name, such as FileCheck.
      data: other files that the tests or the config read. lit.local.cfg files in this package are found for you.
      suffix: what follows the file in its test's name. Two suites of the same files need different ones.
      gpus: as for gpu_test, for each file.
      gpu_memory: as for gpu_test.
      exclusive: as for gpu_test.
      arch: as for gpu_test.
      remote_properties: as for gpu_test.
      **kwargs: attributes of each test, such as `size`, `tags` and `env`. `args` go to lit.
    """
    if type(srcs) != "list" or not srcs or any([type(src) != "string" or ":" in src or src.startswith(("/", "@")) for src in srcs]):
        refuse_value(_MACRO, name, "srcs", "a list of one or more paths in this package", srcs)
    for attribute, value in {"config": config, "lit": lit}.items():
        if not value or type(value) not in ["string", "Label", "select"]:
            refuse_value(_MACRO, name, attribute, "one label", value)
    for attribute, value in {"data": data, "tools": tools}.items():
        if type(value) not in ["list", "select"]:
            refuse_value(_MACRO, name, attribute, "a list of labels", value)
    if config in srcs:
        refuse(_MACRO, name, "srcs", "holds the config, %s; exclude it" % config)
    if type(suffix) != "string" or not suffix:
        refuse_value(_MACRO, name, "suffix", 'text such as ".test"', suffix)
    if "shard_count" in kwargs:
        refuse(_MACRO, name, "shard_count", "would run each file once for each shard; remove it")
    needs = check_needs(_MACRO, name, gpus, gpu_memory, exclusive, arch)
    properties = remote_test_properties(_MACRO, name, needs, remote_properties)

    local_configs = native.glob(["**/lit.local.cfg", "**/lit.local.cfg.py"], allow_empty = True)
    for src in srcs:
        above = [path for path in local_configs if src.startswith(path[:path.rfind("/") + 1])]
        attributes = dict(kwargs, src = src, lit = lit, config = config, local_configs = above, tools = tools, data = data)
        declare_test(_MACRO, src + suffix, _lit_test, needs, properties, attributes)
    native.test_suite(
        name = name,
        tests = [src + suffix for src in srcs],
        tags = [tag for tag in kwargs.get("tags", []) if tag == "manual"],
        visibility = kwargs.get("visibility"),
    )

def _executable(target):
    info = target[DefaultInfo]
    files = info.files.to_list()
    if not info.files_to_run.executable and len(files) != 1:
        fail("%s is not one executable; list it in data" % target.label, attr = "tools")
    return info.files_to_run.executable or files[0]

def _lit_test_impl(ctx):
    config, src = ctx.file.config, ctx.file.src
    if not src.short_path.startswith(config.short_path.removesuffix(config.basename)):
        fail("lit would not find %s, which is not in a folder above %s" % (config.short_path, src.short_path), attr = "config")
    tools = [_executable(tool) for tool in ctx.attr.tools]

    script = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.expand_template(template = ctx.file._template, output = script, is_executable = True, substitutions = {
        "@CONFIG@": quote(config.short_path),
        "@LIT@": quote(ctx.executable.lit.short_path),
        "@TEST@": quote(src.short_path),
        "@TOOLS@": " ".join([quote(tool.short_path) for tool in tools]),
    })
    runfiles = ctx.runfiles([config, src, ctx.executable.lit] + tools + ctx.files.local_configs + ctx.files.data)
    targets = [ctx.attr.lit] + ctx.attr.tools + ctx.attr.data
    return [DefaultInfo(executable = script, runfiles = runfiles.merge_all([target[DefaultInfo].default_runfiles for target in targets]))]

_lit_test = rule(
    implementation = _lit_test_impl,
    doc = "Runs lit on one file.",
    attrs = {
        "config": attr.label(allow_single_file = ["lit.cfg", "lit.cfg.py", "lit.site.cfg", "lit.site.cfg.py"]),
        "data": attr.label_list(allow_files = True),
        "env": attr.string_dict(doc = "Read by the test in front, as is env_inherit."),
        "env_inherit": attr.string_list(),
        "lit": attr.label(executable = True, allow_files = True, cfg = "target"),
        "local_configs": attr.label_list(allow_files = True),
        "src": attr.label(allow_single_file = True),
        "tools": attr.label_list(allow_files = True),
        "_template": attr.label(default = ":lit_test.sh.tpl", allow_single_file = True),
    },
    test = True,
)
