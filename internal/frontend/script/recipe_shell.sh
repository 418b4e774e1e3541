#!/bin/sh
# The shell of CMake's makefiles under 'gpushard exec'. Their recipes name ctest by its absolute path.
case $2 in
  *ctest* | *bazel* | *ninja* | *--build*) exec "${0%/*}/gpushard" gpushard-stand-in /bin/sh "$@" ;;
esac
exec /bin/sh "$@"
