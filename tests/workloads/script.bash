#!/usr/bin/env bash
burn() { for ((i = 0; i < $1; i++)); do :; done; }
large() { burn 15000; }
small() { burn 5000; }
fails() { return 1; }
main() { for _ in {1..10}; do large; fails; small; done; }
echo ready
read -r
main
