#!/bin/bash
# Runs slurmctld and a slurmd for each node until stdin closes. It must be the first process of new
# PID and network namespaces: its end then kills every daemon and job, and its ports are its own.
#
# usage: cluster.sh NODE...      in the folder of slurm.conf
set -euo pipefail

ip link set lo up
# Slurm resolves with AI_ADDRCONFIG, for which 127.0.0.1 alone does not count as having IPv4.
ip address add 127.0.0.2/8 dev lo

# As root, Slurm calls setgroups, which a user namespace forbids.
as_nobody=(unshare --map-user=65534 --map-group=65534)

hostname controller
mkdir state
"${as_nobody[@]}" slurmctld -D >slurmctld.log 2>&1 &
for node in "$@"; do
    mkdir "spool-$node"
    # Like a machine, each node has its own name and its own lease directory.
    # shellcheck disable=SC2016
    unshare --uts --mount sh -c 'hostname "$0" && mount -t tmpfs none /dev/shm && exec "$@"' \
        "$node" "${as_nobody[@]}" slurmd -D -N "$node" >"$node.log" 2>&1 &
done

echo ready
read -r || true
