#!/bin/sh
# Stands for the program of this name under 'gpushard exec', and at any other time only runs it.
name=${0##*/}
if [ -n "${GPUSHARD_EXEC-}" ] && [ -x "$GPUSHARD_EXEC/gpushard" ]; then
  exec "$GPUSHARD_EXEC/gpushard" gpushard-stand-in "$name" "$@"
fi
rest=$PATH:
kept=
while [ -n "$rest" ]; do
  case ${rest%%:*} in
    */gpushard-stand-ins/*) ;;
    *) kept=$kept${rest%%:*}: ;;
  esac
  rest=${rest#*:}
done
PATH=${kept%:}
exec "$name" "$@"
