#!/bin/sh
# Usage: fetch-chromium.sh FOLDER
# Puts `chromium` in FOLDER/bin, without root and without changing the system. One that is on PATH is taken from there.
# Otherwise Debian's is unpacked into FOLDER/chromium, with the libraries that this machine lacks.
set -eu
folder=$(realpath "$1")
root=$folder/chromium
rm -rf "$root" "$folder/bin/chromium"

give_up() {
    echo "$1 The cockpit's tests need Chromium: put it on PATH, as \`chromium\`." >&2
    exit 1
}

if found=$(command -v chromium); then
    ln -s "$found" "$folder/bin/chromium"
    exit 0
fi
command -v apt-get >/dev/null || give_up "There is no apt-get to download a browser with."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial" "$work/cache/archives/partial" "$root"
set -- -qq -o "Dir::State::lists=$work/lists" -o "Dir::Cache=$work/cache" -o "APT::Sandbox::User=$(id -un)" \
    -o Debug::NoLocking=1
{ apt-get "$@" update && apt-get "$@" install --download-only --no-install-recommends chromium; } ||
    give_up "Debian's build could not be downloaded."
find "$work/cache/archives" -name '*.deb' -exec dpkg -x {} "$root" \;

libraries=$(find "$root" -name '*.so*' -exec dirname {} + | sort -u | paste -sd:)
cat >"$folder/bin/chromium" <<EOF
#!/bin/sh
export LD_LIBRARY_PATH="$libraries"
exec "$root/usr/lib/chromium/chromium" "\$@"
EOF
chmod +x "$folder/bin/chromium"
"$folder/bin/chromium" --version >/dev/null || give_up "Debian's build does not run here."
