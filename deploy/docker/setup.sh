#!/bin/sh
# Makes the trial fleet, once, with a hundred nodes' folders for agents to claim.
set -eu
fleet=$1 nodes=$2 host=$3 port=$4 listen=$5
[ ! -f "$nodes/ready" ] || exit 0

cat >"$fleet/sources.toml" <<'END'
interval = 0.2

[[sources]]
kind = "simulated"
END
fleetfit init "$fleet" --host "$host" --port "$port" --features humidity --target temperature
# Here the broker is not on the coordinator's own loopback.
sed -i "s|//127.0.0.1:|//$host:|" "$fleet/coordinator.toml"
# Docker forwards a published port to the container's outside address, so it needs a token.
(umask 077 && od -An -N16 -tx1 /dev/urandom | tr -d ' ' >"$fleet/dashboard.token")
cat >>"$fleet/coordinator.toml" <<END

[dashboard]
host = "$listen"
token_file = "dashboard.token"
END

seq -f 'node%03g' 100 | xargs fleetfit enroll --config "$fleet/coordinator.toml" --out "$nodes" >/dev/null
for bundle in "$nodes"/*.tar.gz; do
    tar -xzf "$bundle" -C "$nodes"
    rm "$bundle"
done
touch "$nodes/ready"
