#!/bin/bash
#SBATCH --job-name=gpushard-lit
#SBATCH --nodes=1
#SBATCH --gres=gpu:2
#SBATCH --cpus-per-task=8
#SBATCH --time=2:00:00
#
# Runs one shard of a lit suite on the GPUs that Slurm gave it.
# usage: sbatch --array=1-SHARDS lit.sbatch DIR SHARDS LITSHIM-ARGUMENTS...
set -euo pipefail
dir=$1 shards=$2 shard=${SLURM_ARRAY_TASK_ID:?submit this with --array}
shift 2
: "${SLURM_JOB_GPUS:?the job has no GPUs of its own, and would use those of others; submit it with --gres=gpu:N}"

exec litshim --num-shards "$shards" --run-shard "$shard" --gpu-report-dir "$dir/shard-$shard" "$@"
