#!/usr/bin/env bash
# Puts Debian's Python for aarch64 into the folder $1, with the packages that the further
# arguments name to pip. $1/python then runs it under QEMU. This needs no root, and leaves the
# machine's own packages alone.
set -euo pipefail
mkdir -p "$1"/{apt/lists/partial,apt/archives/partial,root}
folder=$(realpath "$1")
shift

apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=1
    -o Dir::State="$folder/apt" -o Dir::State::status=/dev/null -o Dir::Cache="$folder/apt")
"${apt[@]}" update
"${apt[@]}" install --download-only --yes --no-install-recommends python3 libstdc++6
for package in "$folder"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$folder/root"; done
[ -e "$folder/root/lib" ] || ln -s usr/lib "$folder/root/lib"

cat >"$folder/python" <<'END'
#!/bin/sh
here=$(dirname "$0")
PYTHONPATH="$here/packages" exec qemu-aarch64 -L "$here/root" "$here/root/usr/bin/python3" "$@"
END
chmod +x "$folder/python"

version=$("$folder/python" -c 'import platform; print(platform.python_version())')
"${PYTHON:-python3}" -m pip install --quiet --upgrade --target "$folder/packages" \
    --only-binary :all: --python-version "$version" \
    --platform manylinux2014_aarch64 --platform manylinux_2_28_aarch64 "$@"
