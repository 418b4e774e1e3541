#!/bin/sh
# Stands in for a GPU test: checks that it was given this many GPUs, and keeps them for a second.
set -eu
echo "GPUs: ${GPUSHARD_LEASED_GPUS?run this with gpushard ctest}"
[ "$(echo "$GPUSHARD_LEASED_GPUS" | tr , ' ' | wc -w)" -eq "$1" ]
sleep 1
