#!/bin/sh
# A stand-in for a compiler, a kernel launcher and a reference check. It uses no GPU, and its times are made up.
set -eu
case $1 in
compile) # ARCH M TILE
    if [ $(($3 % $4)) -ne 0 ]; then
        echo "tile $4 does not divide $3" >&2
        exit 77
    fi
    echo "$2 $3 $4"
    ;;
run) # KERNEL OUTPUT
    read -r arch m tile <"$2"
    echo "$m" >"$3"
    echo "$arch kernel time: $((m * 8 / tile + tile)) us"
    ;;
verify) # OUTPUT M
    [ "$(cat "$2")" = "$3" ]
    ;;
esac
