#!/bin/bash
# Makes this mount namespace look like an AMD GPU host, says "ready", and keeps it alive until stdin closes.
#
# usage: enter.sh ROOT DEVICE...      ROOT holds the sys folder to show; DEVICE is a path under /dev
set -euo pipefail
root=$1
shift

mount --bind "$root/sys/class" /sys/class
mount --bind "$root/sys/devices/virtual" /sys/devices/virtual
[ ! -d /sys/bus/pci ] || mount -t tmpfs none /sys/bus/pci

dev=$root/dev
mkdir "$dev"
mount -t tmpfs -o mode=755 none "$dev"
mkdir "$dev"/{pts,shm,dri}
mount --rbind /dev/pts "$dev/pts"
mount -t tmpfs -o noexec none "$dev/shm"
ln -s pts/ptmx "$dev/ptmx"
ln -s /proc/self/fd "$dev/fd"
ln -s fd/0 "$dev/stdin"
ln -s fd/1 "$dev/stdout"
ln -s fd/2 "$dev/stderr"

bind() { : > "$dev/$2" && mount --bind "/dev/$1" "$dev/$2"; }
for name in null zero full random urandom tty; do bind $name $name; done
# A character device, like the real node, opens for writing even on a sandbox's read-only mount.
# Root can give each an inode of its own, so that inotify hears only of that node's opens.
for name in "$@"; do
  node=$dev/.${name##*/}
  if mknod -m 666 "$node" c 1 5 2>/dev/null && true <>"$node"; then
    : >"$dev/$name" && mount --bind "$node" "$dev/$name"
  else
    bind zero "$name"
  fi
done
mount --rbind "$dev" /dev
umount --lazy "$dev"

echo ready
exec cat
