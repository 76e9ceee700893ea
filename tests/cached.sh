#!/usr/bin/env bash
# cached.sh COMMAND...: runs a build through ccache, so that the builds for the linters, the
# fuzzers, a newer clang and a fresh clone compile only what differs between them.
set -euo pipefail

cache=${TRACER_TEST_CACHE:-/var/cache/tracer-tests}
! mkdir -p "$cache" 2>/dev/null || [ ! -w "$cache" ] || export CCACHE_DIR=$cache/ccache
# Every path in a build is relative, so clones in other folders can share the results.
CCACHE_NOHASHDIR=1 CCACHE_MAXSIZE=1G PATH=/usr/lib/ccache:$PATH exec "$@"
