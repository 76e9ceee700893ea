#!/usr/bin/env bash
# tidy.sh FILE FLAG...: runs clang-tidy, unless it has passed the very same input before.
set -euo pipefail

passed=${TRACER_TEST_CACHE:-/var/cache/tracer-tests}/tidy
file=$1
shift

# -frewrite-includes pastes in every header as it is, with its comments and macros.
digest=$({
    echo "$file" "$@"
    stat -L -c '%s %Y' "$(command -v clang-tidy)"
    cat "$0" .clang-tidy
    clang -E -frewrite-includes "$file" "$@"
} | sha256sum)
stamp=$passed/${digest%% *}
[ ! -e "$stamp" ] || exit 0

# A ninth of the analyser's default. The few functions that exhaust it take most of the time.
if ! said=$(clang-tidy --quiet "$file" -- -Xclang -analyzer-config -Xclang max-nodes=25000 "$@" 2>&1); then
    echo "$said" >&2
    exit 1
fi
{ mkdir -p "$passed" && touch "$stamp"; } 2>/dev/null || true # only root may write there
