#!/bin/sh
# Stands in for a GPU test: says what it was given, and keeps it for a second.
set -eu
gpus=${GPUSHARD_LEASED_GPUS?run this with gpushard bazel test}
if [ -z "$gpus" ]; then
  echo "$TEST_TARGET needs no GPU"
  exit
fi
echo "$TEST_TARGET has GPU $gpus ($GPUSHARD_LEASED_ARCH)"
env | grep _VISIBLE_DEVICES=
sleep 1
