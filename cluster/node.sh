#!/usr/bin/env bash
# Run one node of a Ray cluster from this checkout, until Ctrl-C or SIGTERM.
set -euo pipefail

usage() {
    echo "usage: $0 head [ray start options] | join HOST:PORT [ray start options]" >&2
    exit 2
}

# A job runs in the folder that Ray started in, and its script takes `python` from Ray's PATH.
cd "$(dirname "${BASH_SOURCE[0]}")/.."
if [[ -d .venv/bin ]]; then
    PATH=$PWD/.venv/bin:$PATH
fi

export FACETASKS_STORAGE=${FACETASKS_STORAGE:-$PWD/runs}
export RAY_AUTH_MODE=token
export RAY_JOB_STOP_WAIT_TIME_S=30
export RAY_USAGE_STATS_ENABLED=0
export RAY_USAGE_STATS_REPORT_URL=disabled://
export MLFLOW_DISABLE_TELEMETRY=true

case ${1:-} in
head)
    ray get-auth-token --generate >/dev/null
    exec ray start --block --head --dashboard-host=127.0.0.1 "${@:2}"
    ;;
join)
    [[ ${2:-} == *:* ]] || usage
    # Ray's own advice is to generate a token, which the head would refuse.
    if ! ray get-auth-token >/dev/null 2>&1; then
        echo "$0: no token. Copy ~/.ray/auth_token from the head, and check that \`ray\` runs here." >&2
        exit 2
    fi
    exec ray start --block --address="$2" "${@:3}"
    ;;
*) usage ;;
esac
