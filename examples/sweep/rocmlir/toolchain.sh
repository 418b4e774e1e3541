#!/bin/sh
# A stand-in for rocMLIR's tools. It uses no GPU, and its times are made up.
# Set MISCOMPILED_TILE=256 to see a winner rejected.
# Usage: toolchain.sh time|check PERF-CONFIG PROBLEM...
set -eu
action=$1 chosen=$2
while [ "$1" != -m ]; do shift; done
m=$2
case $action in
time) # as rocmlir-tuning-driver: a line for each perf config, or for the chosen one, with nanoseconds or N/A
    for tile in 32 64 128 256; do
        config=v3:$tile,$tile,4,32,32,4,1,1,2,1,1
        if [ "${chosen:-$config}" != "$config" ]; then
            continue
        elif [ $((m % tile)) -eq 0 ]; then
            printf '%s\t%s\n' "$config" $((m * 800 / tile + tile * 20))
        else
            printf '%s\tN/A\n' "$config"
        fi
    done
    ;;
check) # as a kernel that is compared with its reference
    case $chosen in
    v3:"${MISCOMPILED_TILE-}",*) echo '[0 1 1]' ;;
    *) echo '[1 1 1]' ;;
    esac
    ;;
esac
