#!/bin/sh
# A CI script that knows nothing of gpushard. Try: gpushard exec --simulate 4xgfx942 -- ./ci.sh
cd "$(dirname "$0")" || exit
cmake -G Ninja -S ctest -B build --log-level=ERROR >/dev/null || exit
failed=0
ninja -C build test || failed=1
pytest -q pytest/ || failed=1
exit $failed
