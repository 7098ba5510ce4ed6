# shellcheck shell=bash
# Runs the README's two commands, or the given one, on the last commit in a clean Debian 12 root
source scripts/clean_root.sh
make_root git
run_in_root "${*:-./dev demo && ./dev test}"
