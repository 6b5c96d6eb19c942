#!/usr/bin/env bash
# Usage: install.sh PYTHON wheel|sdist|git...
# Installs the committed tree into new environments outside the checkout, and runs the main job as cron would.
set -euo pipefail
python=$1
shift
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
git clone -q "$checkout" source
"$python" -m venv tools
tools/bin/pip install -q build
tools/bin/python -m build --sdist --outdir dist source >/dev/null
cp source/sample_data/{baskets,titanic}.csv .
rm -rf source

for from in "$@"; do
  case $from in
    wheel) tools/bin/pip wheel -q --no-deps -w dist dist/*.tar.gz && package=$(echo dist/*.whl) ;;
    sdist) package=$(echo dist/*.tar.gz) ;;
    git) package=git+file://$checkout ;;
  esac
  "$python" -m venv "$from"
  "$from/bin/pip" install -q "$package"
  env -i HOME=/nonexistent PATH="$scratch/$from/bin:/usr/bin:/bin" bash -euo pipefail -c '
    rulerank --version
    rulerank mine baskets.csv -q | rulerank score -q | rulerank select-top-k -q -o best.parquet
    rulerank show best.parquet --format csv | grep parmesan >/dev/null
    rulerank find-exceptions titanic.csv -q | rulerank report -q | grep "class is 3rd" >/dev/null
  ' </dev/null
  echo "Installed from the $from on $("$python" --version)."
done
