#!/bin/bash
#SBATCH --job-name=gpushard-merge
#SBATCH --time=15
#
# Joins the shards' reports. It fails if a test failed, or if a shard or a test is missing or doubled.
# usage: sbatch --dependency=afterany:ARRAY merge.sbatch DIR
set -euo pipefail
dir=$1

# Each report says how many shards there are, so one that left no folder is still missed.
exec gpushard report --merge --report-dir "$dir/merged" "$dir"/shard-*
