#!/bin/sh
# Renews the browser libraries in service/pages/vendor from their makers' npm packages. The files are not changed.
# Set the versions here, run this from the repository's root, and then run `make browser-test`.
set -eu

vendor=service/pages/vendor
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# take PACKAGE VERSION FILE...
take() {
    package=$1
    version=$2
    shift 2
    archive=$(npm pack --silent --pack-destination "$work" "$package@$version")
    mkdir -p "$work/$package" "$vendor/$package"
    tar -xzf "$work/$archive" -C "$work/$package" --strip-components 1
    for file in "$@"; do
        cp "$work/$package/$file" "$vendor/$package/"
    done
    echo "$version" >"$vendor/$package/VERSION"
}

take chart.js 4.6.5 dist/chart.umd.min.js LICENSE.md
take swagger-ui-dist 5.36.0 swagger-ui-bundle.js swagger-ui.css LICENSE NOTICE swagger-ui-bundle.js.LICENSE.txt
