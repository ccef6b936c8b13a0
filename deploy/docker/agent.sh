#!/bin/sh
# Replicas are all alike, so each runs as the first node that no other holds a lock on.
set -eu
for node in "$1"/*/; do
    exec 9<"$node"
    if flock --nonblock 9; then
        exec fleetfit agent --config "${node}agent.toml"
    fi
done
echo "error: every node in $1 is taken; run fewer agents" >&2
exit 1
