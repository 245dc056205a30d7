#!/usr/bin/env bash
# Start Ray on a Slurm allocation and run one command on it. From a checkout that every node mounts:
#   sbatch cluster/slurm.sh workflows/lopo_sweep.py gaze data=/data/MPIIFaceGaze
#SBATCH --job-name=facetasks
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=32
#SBATCH --mem=128G
#SBATCH --time=12:00:00
# Warn this script alone, so that the sweep winds down while Ray is still up.
#SBATCH --signal=B:USR1@120
# After a preemption or a failed node, Slurm starts it again, and the sweep resumes.
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

fail() {
    echo "facetasks: $*" >&2
    exit 1
}

[[ ${SLURM_JOB_ID:-} ]] || fail "submit this script with sbatch."
(($#)) || set -- workflows/lopo_sweep.py
if [[ -d .venv/bin ]]; then
    PATH=$PWD/.venv/bin:$PATH
fi
command -v "$1" >/dev/null || fail "cannot run $1 from $PWD."

# The driver runs in this script, so the head is this node.
head=$SLURMD_NODENAME
head_ip=${HEAD_IP:-$(getent ahostsv4 "$head" | awk '!/^127\./ && !seen++ { print $1 }' || true)}
[[ $head_ip ]] || fail "$head has no address that other nodes can reach: set HEAD_IP."
hostnames=$(scontrol show hostnames "$SLURM_JOB_NODELIST")
mapfile -t nodes <<<"$hostnames"

# Nodes may be shared, so the job has its own ports, token and folder. Ray's sockets need a short path.
port=$((20000 + SLURM_JOB_ID % 5000 * 2))
scratch=/tmp/facetasks-$UID
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN
export RAY_AUTH_MODE=token
export RAY_ADDRESS=$head_ip:$port
export RAY_TMPDIR=$scratch/$SLURM_JOB_ID
export RAY_USAGE_STATS_ENABLED=0
export RAY_USAGE_STATS_REPORT_URL=disabled://
export MLFLOW_DISABLE_TELEMETRY=true
export FACETASKS_STORAGE=${FACETASKS_STORAGE:-$PWD/runs}
export FACETASKS_CACHE=${FACETASKS_CACHE:-$scratch/cache}

# Ending our own steps leaves the user's other Ray processes alone, which `ray stop` would not.
declare -A steps=()
trap 'kill "${steps[@]}" 2>/dev/null || true' EXIT

start_ray() {
    local node=$1
    srun --export=ALL --nodes=1 --ntasks=1 --nodelist="$node" --cpus-per-task="$SLURM_CPUS_PER_TASK" \
        ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" --object-store-memory=$((2 ** 30)) \
        --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0 "${@:2}" &
    steps[$node]=$!
}

count_nodes() {
    timeout 60 python -c 'import ray; ray.init(); print(sum(node["Alive"] for node in ray.nodes()))' 2>/dev/null
}

wait_for_nodes() {
    local node deadline=$((SECONDS + ${START_TIMEOUT:-300}))
    until [[ $(count_nodes | tail -n 1) == "$1" ]]; do
        for node in "${!steps[@]}"; do
            kill -0 "${steps[$node]}" 2>/dev/null || fail "Ray did not start on $node."
        done
        ((SECONDS < deadline)) || fail "Ray did not reach $1 nodes in time: raise START_TIMEOUT."
        sleep 2
    done
}

srun --nodes="${#nodes[@]}" --ntasks="${#nodes[@]}" install -d -m 700 "$scratch"
start_ray "$head" --head --node-ip-address="$head_ip" --port="$port" \
    --ray-client-server-port=$((port + 1)) --include-dashboard=false
wait_for_nodes 1
for node in "${nodes[@]}"; do
    [[ $node == "$head" ]] || start_ray "$node" --address="$RAY_ADDRESS"
done
# A sweep sizes itself from the nodes that it finds.
wait_for_nodes "${#nodes[@]}"

# In the background, because bash runs no trap while it waits for a command in the foreground.
"$@" &
driver=$!
out_of_time=
trap 'kill -TERM "$driver" 2>/dev/null || true' TERM
trap 'out_of_time=1; kill -TERM "$driver" 2>/dev/null || true' USR1
while kill -0 "$driver" 2>/dev/null; do
    wait "$driver" || true # a signal ends this wait early
done
status=0
wait "$driver" || status=$?
if [[ $out_of_time ]] && ((status != 0)); then
    ((${SLURM_RESTART_COUNT:-0} < ${MAX_REQUEUES:-10})) || fail "out of time, and of requeues: raise MAX_REQUEUES."
    echo "facetasks: out of time, so the job is queued again." >&2
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
