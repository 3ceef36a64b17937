#!/bin/sh
# Installs redis-server 7 or later unless one is on PATH. conda-forge comes first: it needs no root and starts no service.
set -eu
tools="$(cd "$(dirname "$0")/.." && pwd)/.tools"
PATH="$tools/bin:$PATH"

usable() { redis-server --version 2>/dev/null | grep -Eq 'v=([7-9]|[1-9][0-9])\.'; }
has() { command -v "$1" >/dev/null; }
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

usable && exit 0
for conda in micromamba mamba conda; do
    if has $conda; then
        verb=create
        [ -d "$tools/conda-meta" ] && verb=install
        $conda $verb --quiet --yes --prefix "$tools" --override-channels --channel conda-forge redis-server && break
    fi
done
usable && exit 0
if has brew; then
    brew install redis
elif has apt-get; then
    as_root apt-get update -qq && as_root apt-get install -y -qq redis-server
elif has dnf; then
    as_root dnf install -y redis
fi
usable || { echo "Install redis-server 7 or later, or micromamba, and run this again." >&2; exit 1; }
