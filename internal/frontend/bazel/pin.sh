#!/usr/bin/env bash
# Runs between the user's --run_under and the test, to undo what that wrapper did to the GPU masks.
# usage: pin.sh [NAME=VALUE | NAME]... -- TEST [ARG]...      A bare NAME is unset.
for variable; do
  shift
  case $variable in
    --) exec "$@" ;;
    *=*) export "${variable?}" ;;
    *) unset "$variable" ;;
  esac
done
