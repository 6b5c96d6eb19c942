#!/usr/bin/env bash
# Usage: in_copy.sh PYTHON checked|lowest
# Runs the tests in a copy of the tree, so that this one keeps its own kernels and environment.
# "lowest" pins each dependency to the lowest version that pyproject.toml allows.
set -euo pipefail
python=$1
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cd "$(dirname "$0")/.."
git ls-files -z | tar --null -T - -c | tar -x -C "$copy"
cd "$copy"
if [ "$2" = lowest ]; then
  sed -i.bak -E '/^requires-python/!s/>=([0-9])/==\1/g' pyproject.toml
fi
make test PYTHON="$python"
