#!/usr/bin/env bash
# Runs between the user's --run_under and the test, to undo what that wrapper did to the GPU masks.
# usage: pin.sh [NAME=VALUE | NAME]... -- TEST [ARG]...      A bare NAME is unset.
if [[ ${LD_PRELOAD-} == *vgpreload_* ]]; then
  echo "gpushard: valgrind would examine this script, which restores the GPU masks, and not the test;" \
    "start valgrind from the --run_under script itself, where gpushard can see it" >&2
  exit 125
fi
for variable; do
  shift
  case $variable in
    --) exec "$@" ;;
    *=*) export "${variable?}" ;;
    *) unset "$variable" ;;
  esac
done
