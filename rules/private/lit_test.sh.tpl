#!/usr/bin/env bash
# Runs lit on one file. lit_test_suite fills in the paths, which are relative to the workspace's runfiles.
set -euo pipefail
lit=@LIT@ config=@CONFIG@ test=@TEST@ tools=(@TOOLS@)
runfiles=$TEST_SRCDIR/$TEST_WORKSPACE
scratch=$(mktemp -d "$TEST_TMPDIR/lit.XXXXXX")

mkdir "$scratch/bin"
for tool in "${tools[@]}"; do
  ln -s "$runfiles/$tool" "$scratch/bin/"
done

# lit writes beside the tests, and some versions follow links back to the source tree, where they
# would find undeclared files. So it gets a tree of links in which the test and the config are real.
cp -Rs "$TEST_SRCDIR/." "$scratch/runfiles"
find "$scratch/runfiles" -type d -exec chmod u+w {} +
cd "$scratch/runfiles/$TEST_WORKSPACE"
for file in "$config" "$test"; do
  cp --remove-destination "$runfiles/$file" "./$file"
  chmod u+w "./$file"
done

# lit passes on only a few variables. Without the lease's, every test would use the first GPU.
cat >> "./$config" <<'PYTHON'

import os as _gpushard_os
for _name, _value in _gpushard_os.environ.items():
    if _name.endswith("_VISIBLE_DEVICES") or _name.startswith("GPUSHARD_"):
        config.environment[_name] = _value
    elif _name not in ("XML_OUTPUT_FILE", "TEST_PREMATURE_EXIT_FILE") and not _name.startswith(("PYTHON", "LIT_")):
        config.environment.setdefault(_name, _value)
PYTHON

PATH=$scratch/bin:$PATH exec "$runfiles/$lit" --verbose --workers=1 ${XML_OUTPUT_FILE:+"--xunit-xml-output=$XML_OUTPUT_FILE"} "$@" "./$test"
