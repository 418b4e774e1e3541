#!/bin/bash
# Submits a lit suite or a sweep as a job array, and a job that merges the shards' reports into DIR/merged.
# It prints the merge's job ID. With --wait it prints the merged table instead, and exits as the merge does.
set -euo pipefail

usage() {
    echo "usage: $0 [--wait] DIR SHARDS lit|sweep ARGUMENTS..." >&2
    exit 2
}

wait=false
if [[ ${1-} == --wait ]]; then
    wait=true
    shift
fi
[[ $# -ge 4 && $2 =~ ^[1-9][0-9]*$ && $3 =~ ^(lit|sweep)$ ]] || usage
here=$(dirname "$(realpath "$0")")
dir=$(realpath -m -- "$1") shards=$2 tool=$3
shift 3

# In a used folder, an old report could stand in for a shard that never started.
mkdir -p "$(dirname "$dir")"
if ! mkdir "$dir"; then
    echo "$0: each run needs a new folder, on a file system that the nodes share" >&2
    exit 2
fi
logs=${dir//%/%%} # Slurm expands % in a log's path

# Jobs inherit this environment, and Slurm replaces only ROCr's mask and CUDA's.
unset HIP_VISIBLE_DEVICES

array=$(sbatch --parsable --array="1-$shards" --output="$logs/log-%a.txt" "$here/$tool.sbatch" "$dir" "$shards" "$@")
array=${array%;*} # without the cluster's name
echo "job array $array runs the shards; logs and reports go to $dir" >&2

# afterany, not afterok: the report matters most when a shard has failed.
merge=(--dependency="afterany:$array" --gres=none)
trap 'scancel "$array"' EXIT
if $wait; then
    srun "${merge[@]}" --job-name=gpushard-merge --ntasks=1 --time=15 "$here/merge.sbatch" "$dir"
else
    sbatch "${merge[@]}" --parsable --output="$logs/log-merge.txt" "$here/merge.sbatch" "$dir"
fi
trap - EXIT
