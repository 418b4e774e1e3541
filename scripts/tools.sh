# shellcheck shell=bash
# Sourced by the scripts beside it. Sets root, the checkout, and tools, where install-tools puts things.
# shellcheck disable=SC2034
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
tools=${GPUSHARD_TOOLS:-$HOME/.cache/gpushard-tools}
# Last, so that a tool the user already has is the one that runs.
export PATH=$PATH:$tools/conda/bin

# from_conda_forge FOLDER PACKAGE... installs packages in a folder of their own under $tools.
from_conda_forge() {
  echo "Installing ${*:2} from conda-forge in $tools/$1"
  micromamba create -y -q -p "$tools/$1" -c conda-forge "${@:2}" >/dev/null
}
