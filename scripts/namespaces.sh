#!/usr/bin/env bash
# Trains with three hosts that are network namespaces: two with a rank each under torchrun, and one with a Redis Cluster.
# Then checks that the store has counted each example once. It needs Linux, root and iproute2, and leaves nothing behind.
set -euo pipefail

python=${1:-.venv/bin/python}
examples=60000
prefix=fidstore-$$
cluster=10.77.0.3
scratch=$(mktemp -d)
created=()

clean_up() {
    for namespace in "${created[@]}"; do
        ip netns pids "$namespace" | xargs --no-run-if-empty kill -KILL 2>/dev/null || true
        ip netns delete "$namespace"
    done
    rm -rf "$scratch"
}
trap clean_up EXIT

on() {
    ip netns exec "$prefix-$1" "${@:2}"
}

# The bridge has a namespace of its own, so this machine's network is not touched.
for host in switch 1 2 3; do
    ip netns add "$prefix-$host"
    created+=("$prefix-$host")
    on $host ip link set lo up
done
on switch ip link add bridge0 up type bridge
for host in 1 2 3; do
    on switch ip link add "port$host" type veth peer name eth0 netns "$prefix-$host"
    on switch ip link set "port$host" master bridge0 up
    on $host ip address add "10.77.0.$host/24" dev eth0
    on $host ip link set eth0 up
done

nodes=()
for port in 7001 7002 7003; do
    mkdir "$scratch/$port"
    on 3 redis-server --bind $cluster --port $port --protected-mode no --cluster-enabled yes --save "" \
        --dir "$scratch/$port" --daemonize yes --pidfile "$scratch/$port/pid" >/dev/null
    on 3 timeout 30 sh -c "until redis-cli -h $cluster -p $port ping >/dev/null 2>&1; do sleep 0.1; done"
    nodes+=("$cluster:$port")
done
on 3 redis-cli --cluster create "${nodes[@]}" --cluster-yes >/dev/null
for port in 7001 7002 7003; do
    on 3 timeout 30 sh -c "until redis-cli -h $cluster -p $port cluster info | grep -q state:ok; do sleep 0.1; done"
done

cat >"$scratch/spec.toml" <<'SPEC'
label = "click"
counts = true
half_lives = [1000000000000]
slots = { user_id = { id = 1 }, item_id = { id = 2 } }
SPEC
"$python" - "$scratch/clicks.csv" $examples <<'WRITE'
import sys
import polars as pl
from fidstore.simulation import ClickStream

pl.concat(ClickStream(users=2000, items=500).chunks(int(sys.argv[2]))).write_csv(sys.argv[1])
WRITE

store=redis+cluster://$cluster:7001
ranks=()
for host in 1 2; do
    on $host env GLOO_SOCKET_IFNAME=eth0 timeout 600 "$python" -m torch.distributed.run \
        --nnodes 2 --node-rank $((host - 1)) --master-addr 10.77.0.1 \
        -m fidstore.cli train "$scratch/clicks.csv" --spec "$scratch/spec.toml" --store $store &
    ranks+=($!)
done
for rank in "${ranks[@]}"; do
    wait "$rank"
done

on 2 "$python" - "$scratch/clicks.csv" $store <<'CHECK'
import sys
import polars as pl
from fidstore.featurizer import Featurizer
from fidstore.store import open_store

users = pl.read_csv(sys.argv[1]).group_by("user_id").agg(shows=pl.len(), clicks=pl.sum("click"))
with open_store(sys.argv[2]) as store:
    _, counts = store.lookup(Featurizer(store.spec, slots=["user_id"])(users.select("user_id")), counts=True)
if (counts[:, :, 0].round() != users["shows", "clicks"].to_numpy()).any():
    sys.exit("The store's counts differ from the log's.")
print(f"The shows and clicks of all {len(users):,} users are exact.")
CHECK
