#!/bin/sh
# Builds the sdist, and the wheel from it, into dist/. The wheel must hold everything, and work beside a user's store.py.
set -eu
cd "$(dirname "$0")/.."
python="$PWD/.venv/bin/python"
outside="$(mktemp -d)"
trap 'rm -rf "$outside"' EXIT

rm -rf dist
"$python" -m build --quiet
"$python" -m pip install --quiet --no-deps --target "$outside/site" dist/*.whl
for file in $(find common featurizer store ctr service simulation cli -type f -not -path '*/__pycache__/*'); do
    cmp "$file" "$outside/site/fidstore/$file"
done

cd "$outside"
echo 'raise SystemExit("this is the user'"'"'s own store.py")' > store.py
export PYTHONPATH="$outside/site:$outside"
"$python" -c 'import sys, fidstore.store; sys.exit(not fidstore.store.__file__.startswith(sys.argv[1]))' "$outside"
site/bin/fidstore demo --rows 2000
