#!/usr/bin/env bash
# Follows docs/deployment.md on a throwaway Debian under a real systemd, with no network.
# usage, as root: deploy/trials/systemd.sh WORK_DIR [bookworm|trixie]
# It needs debootstrap and systemd-container, and keeps its downloads in WORK_DIR for the next run.
set -euo pipefail

SOURCE=$(cd "$(dirname "$0")/../.." && pwd)
work=$(realpath "${1:?usage: systemd.sh WORK_DIR [bookworm|trixie]}") suite=${2:-bookworm}
base=$work/$suite root=$work/$suite-trial wheels=$work/$suite-wheels

[[ -x $base/usr/sbin/mosquitto ]] || debootstrap --variant=minbase \
    --include=systemd,systemd-sysv,dbus,python3-venv,mosquitto,sudo,procps "$suite" "$base"

python=$(readlink "$base/usr/bin/python3")
rm -f "$wheels"/fleetfit-*.whl
python3 -m pip wheel --quiet --no-deps --wheel-dir "$wheels" "$SOURCE"
python3 -m pip download --quiet --only-binary :all: --python-version "${python#python}" \
    --dest "$wheels" "$wheels"/fleetfit-*.whl

rm -rf --one-file-system "$root"
cp -a "$base" "$root"
mkdir -p "$root/srv/fleetfit"
cp -r "$SOURCE/deploy" "$SOURCE/systemd" "$root/srv/fleetfit"
cat >"$root/etc/systemd/system/trial.service" <<'END'
[Unit]
After=multi-user.target
SuccessAction=exit
FailureAction=exit
[Service]
Type=oneshot
ExecStart=/srv/fleetfit/deploy/trials/inside.sh
StandardOutput=tty
TTYPath=/dev/console
END

timeout 2400 systemd-nspawn --quiet --directory "$root" --boot --private-network --register=no \
    --keep-unit --link-journal=no --console=read-only --bind-ro "$wheels:/srv/wheels" -- \
    systemd.show_status=no systemd.wants=trial.service systemd.mask=console-getty.service
[[ -f $root/srv/passed ]]
echo "passed on $suite"
