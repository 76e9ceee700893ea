#!/usr/bin/env bash
# The page's scripts share one scope, so they are checked together, as the page has them.
set -euo pipefail

modules=${TRACER_TEST_CACHE:-/var/cache/tracer-tests}/eslint/node_modules
cd "$(dirname "$0")/.."
cat user/output/page/*.js |
    NODE_PATH=$modules "$modules/.bin/eslint" --config tests/eslint.config.cjs --stdin
NODE_PATH=$modules "$modules/.bin/eslint" --config tests/eslint.config.cjs tests/workloads
