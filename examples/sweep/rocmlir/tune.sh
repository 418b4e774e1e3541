#!/bin/sh
# Tunes each problem, and writes tuning.db in the layout that rocMLIR's perfRunner.py reads.
# Run it again to resume. Arguments go to gpushard: without GPUs, try ./tune.sh --simulate 4xgfx942
cd "$(dirname "$0")" || exit
printf '# arch\tnumCUs\tnumChiplets\ttestVector\tperfConfig\n' >tuning.db
exec gpushard sweep --configs gemm-problems --out results.tsv \
    --run './toolchain.sh time {candidate} {...}' \
    --results '^(?P<candidate>\S+)\t(?:.*\t)?(?P<value>\S+)$' --best min \
    --confirm './toolchain.sh check {candidate} {...} | grep -F "[1 1 1]"' \
    --best-format '{arch}\t{cus}\t{chiplets}\t{}\t{candidate}' "$@" >>tuning.db
