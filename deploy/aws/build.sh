#!/bin/sh
# Fills build/ with the function's code and a project's definitions. Needs uv.
set -eu
project=$(cd "${1:?usage: build.sh PROJECT_FOLDER}" && pwd)
here=$(cd "$(dirname "$0")" && pwd)
build=$here/build

rm -rf "$build"
uv pip install --quiet --target "$build" --python-version 3.13 --python-platform aarch64-manylinux_2_28 \
    --only-binary :all: --requirement "$here/requirements.txt" --constraint "$here/../../constraints.txt"
cp -R "$here/../../src/milkrun" "$build/"

# Definitions only: no data, state or outbox.
mkdir "$build/project"
cd "$project"
find . -path './.*' -prune -o \( -path ./milkrun.yml -o -ipath './pipelines/*.y*ml' -o -iname '*.sql' \) -print |
    tar -chf - -T - | tar -xf - -C "$build/project"
# And the logo, which is the only picture that milkrun.yml names.
find . -path './.*' -prune -o \( -iname '*.png' -o -iname '*.jp*g' \) -print | while IFS= read -r picture; do
    if grep -qF -- "${picture#./}" milkrun.yml; then printf '%s\n' "$picture"; fi
done | tar -chf - -T - | tar -xf - -C "$build/project"
du -sh "$build"
