#!/usr/bin/env bash
# The part of systemd.sh that runs in the container, which is both gateway and node.
set -euo pipefail
[[ $(systemd-detect-virt --container) == systemd-nspawn && -d /srv/wheels ]] || exit 1
trap 'echo "FAILED: $BASH_COMMAND"; journalctl --no-pager --lines 60 --unit "fleetfit-*"' ERR

as_user() {
    echo "\$ $1"
    runuser --login pi --command "set -e; cd /srv/fleetfit; $1" </dev/null
}

await() {
    echo "Waiting: $*"
    for _ in {1..200}; do
        if "$@" >/dev/null 2>&1; then return; fi
        sleep 2
    done
    false
}

show() { systemctl show --value --property "$1" fleetfit-agent; }
logged() { journalctl --unit fleetfit-agent | grep "$1"; }
restarted() { (($(show NRestarts) > 0)) && systemctl is-active fleetfit-agent; }
status() { fleetfit status --json --config /etc/fleetfit/gateway/coordinator.toml; }
node_has() {
    status | python3 -c '
import json, sys
print(value := json.load(sys.stdin)["nodes"]["pi2"][sys.argv[1]])
sys.exit(not value)' "$1"
}

# What a Pi would have: a user with sudo, a name, a DHT22, and a serial port for the dialout group.
useradd --create-home --shell /bin/bash pi
echo 'pi ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/pi
printf '127.0.0.1 localhost\n127.0.1.1 gateway gateway.local %s\n' "$(hostname)" >/etc/hosts
mount -t tmpfs -o mode=755 sensors /sys/bus
python3 /srv/fleetfit/deploy/trials/sensors.py &

as_user 'sudo deploy/install.sh gateway --wheels /srv/wheels'
as_user 'cd /etc/fleetfit/gateway
sudo fleetfit init --host gateway.local --features humidity --target temperature
sudo fleetfit enroll pi2 pi3 --out ~
test -r ~/pi2.tar.gz'
as_user 'sudo deploy/install.sh node ~/pi2.tar.gz --wheels /srv/wheels'
as_user 'sudo -u fleetfit-agent fleetfit check --config /etc/fleetfit/node/agent.toml'

echo "A faster pace, and a serial sensor too."
sed -i '1i interval = 0.1' /etc/fleetfit/node/agent.toml
printf '[[sources]]\nkind = "serial"\nport = "/dev/ttyTRIAL"\ncolumns = ["light"]\n' >>/etc/fleetfit/node/agent.toml
as_user 'sudo systemctl restart fleetfit-agent'
await node_has origin
find "/proc/$(show MainPID)/fd" -lname '/dev/pts/*' | grep .
as_user 'cd /etc/fleetfit/gateway
sudo fleetfit status --config coordinator.toml
sudo fleetfit check --config coordinator.toml'
systemd-analyze verify /etc/systemd/system/fleetfit-*.service
systemd-analyze security --no-pager | grep fleetfit

as_user "cd /etc/fleetfit/gateway
sudo fleetfit enroll homeassistant --role reader --out ~
sudo fleetfit enroll button --role labeller --out ~
sudo fleetfit enroll plug --role device --write 'tele/plug/#' --read 'cmnd/plug/#' --out ~
sudo fleetfit enroll pi2 --read tele/plug/SENSOR
printf 'listener 1884\\nuse_username_as_clientid true\\n' | sudo tee -a broker/mosquitto.conf
sudo systemctl restart fleetfit-broker"
/opt/fleetfit/current/bin/python - <<'END'
import tarfile, tomllib
from paho.mqtt import subscribe
login = tomllib.load(tarfile.open("/home/pi/homeassistant.tar.gz").extractfile("homeassistant/login.toml"))
auth = {key: login[key] for key in ("username", "password")}
for port, tls in ((8884, {"ca_certs": "/etc/fleetfit/gateway/ca.crt"}), (1884, None)):
    heard = subscribe.simple("fleetfit/+/from/+/+/prediction", port=port, auth=auth, tls=tls)
    print("A reader on port", port, "hears", heard.topic)
END

echo "Freezing the agent."
kill -STOP "$(show MainPID)"
await restarted
logged 'Watchdog timeout'
await node_has online

echo "Upgrading. The agent must come back with its readings."
rows=$(node_has rows)
as_user 'sudo deploy/install.sh node --wheels /srv/wheels'
await node_has online
node_has origin
(($(node_has rows) > rows))

as_user 'cd /etc/fleetfit/gateway
sudo fleetfit renew
sudo fleetfit renew --all --out ~'
as_user 'sudo deploy/install.sh bundle ~/pi2.renewal.tar.gz'
await node_has online
as_user 'cd /etc/fleetfit/gateway
sudo fleetfit revoke pi2'
await logged 'certificate is revoked'

as_user 'sudo deploy/install.sh uninstall'
[[ -f /etc/fleetfit/gateway/ca.key && ! -e /opt/fleetfit && -z $(pgrep --uid fleetfit-agent) ]]
as_user 'sudo deploy/install.sh uninstall --purge'
[[ -z $(find /etc /var/lib /usr/local -name 'fleetfit*') ]]
touch /srv/passed
