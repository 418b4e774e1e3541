#!/usr/bin/env bash
# Stands in for gpushard among a test's inputs. The program's own bytes depend on where it was
# built, so they are kept out of the cache key, which names its commit instead.
program=$(readlink -f "$0")-program
[ -e "$program" ] || program=/media/gpushard-program # in a hermetic sandbox
exec -a "$0" "$program" "$@"
