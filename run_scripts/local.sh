#!/usr/bin/env bash
# Runs a deck on several ranks of this machine:
#
#     run_scripts/local.sh 4 input/pion.toml --set run.output=out4
#
# LATQCD names the binary, if it is not the one that `make` builds. SIGUSR1 stops the job cleanly.
set -euo pipefail

if (($# < 2)) || [[ ! $1 =~ ^[1-9][0-9]*$ ]]; then
    echo "usage: $0 RANKS DECK.toml [--set KEY=VALUE]..." >&2
    exit 2
fi
ranks=$1
shift

latqcd=${LATQCD:-$(dirname "$0")/../target/release/latqcd}
if ! command -v "$latqcd" >/dev/null; then
    echo "$latqcd is not there; build it with make, or set LATQCD" >&2
    exit 1
fi

options=()
if [[ $(mpirun --version 2>&1) =~ Open\ MPI|OpenRTE ]]; then
    # Open MPI binds each rank to one core, which all its threads would then share. It also refuses
    # more ranks than cores, and root, the usual user in a container.
    options=(--bind-to none --oversubscribe)
    if ((EUID == 0)); then
        options+=(--allow-run-as-root)
    fi
fi
exec mpirun -n "$ranks" "${options[@]}" "$latqcd" "$@"
