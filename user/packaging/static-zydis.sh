#!/usr/bin/env bash
# static-zydis.sh ARCHIVE: compiles Zydis's decoder from the source of the installed package.
# apt gets lists of its own for this, so the machine needs no deb-src line and is not changed.
set -euo pipefail

archive=$(realpath -m "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

fail() {
    echo "cannot get Zydis's source from apt; build libZydis.a, and give make ZYDIS_ARCHIVE=PATH" >&2
    exit 1
}

private_apt() {
    apt-get -qq -o Dir::Etc::SourceList="$scratch/sources.list" -o Dir::Etc::SourceParts=/dev/null \
        -o Dir::State::Lists="$scratch/lists" -o Dir::Cache="$scratch" "$@"
}

version=$(dpkg-query -W -f '${source:Version}' libzydis-dev) || fail
mkdir -p lists/partial
[ "$(id -u)" != 0 ] || chown -R _apt .
# From the machine's own settings, because its lists of packages may have been deleted.
# shellcheck disable=SC2016,SC1091 # apt fills in the format
apt-get indextargets --no-release-info --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' \
    'Created-By: Packages' | grep -E " $(. /etc/os-release && echo "${VERSION_CODENAME:-sid}")(-[a-z]+)? (main|universe)$" |
    sort -u >sources.list || fail
private_apt update || true # a third party's may have no sources
private_apt source "zydis=$version" >/dev/null || fail

cd zydis-*/
${CC:-cc} -O2 -fPIE -DNDEBUG -DZYDIS_STATIC_BUILD -DZYCORE_STATIC_BUILD -Iinclude -Isrc -c \
    src/{Decoder,DecoderData,Register,SharedData,Utils}.c
mkdir -p "$(dirname "$archive")"
rm -f "$archive"
ar rcs "$archive" ./*.o
