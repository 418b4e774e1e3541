#!/bin/sh
# Finds the fastest tile size for each problem, and prints the winners. Run it again to resume.
# Arguments go to gpushard: on a host without GPUs, try ./tune.sh --simulate 4xgfx942
cd "$(dirname "$0")" || exit
exec gpushard sweep --configs problems.csv --grid tile=32,64,128 \
    --compile './toolchain.sh compile {arch} {m} {tile} > {dir}/kernel' \
    --run './toolchain.sh run {dir}/kernel {dir}/output' \
    --verify './toolchain.sh verify {dir}/output {m}' \
    --not-applicable 77 --metric 'kernel time: (\S+)' --best min --by m,n,k,type \
    --out results.tsv "$@"
