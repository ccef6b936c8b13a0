#!/usr/bin/env bash
# Installs, upgrades or removes fleetfit on Raspberry Pi OS or Debian. It is safe to run again.
set -euo pipefail
umask 022

usage() {
    cat <<'END'
usage: install.sh gateway [--wheels DIR]        the broker and the coordinator
       install.sh node [BUNDLE] [--wheels DIR]  the agent, with a bundle from `fleetfit enroll`
       install.sh bundle BUNDLE                 only a bundle, such as one from `fleetfit renew`
       install.sh uninstall [--purge]           --purge also deletes keys, configs and state

Run it again to upgrade. With --wheels it installs from that folder, and needs no network.
END
}

SOURCE=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
ROOT=${FLEETFIT_ROOT:-} # for tests: a folder that stands for /
OPT=$ROOT/opt/fleetfit
ETC=$ROOT/etc/fleetfit
STATE=$ROOT/var/lib
UNITS=$ROOT/etc/systemd/system
COMMAND=$ROOT/usr/local/bin/fleetfit
SERVICES=(fleetfit-broker fleetfit-coordinator fleetfit-agent)
SENSOR_GROUPS=(dialout i2c spi gpio iio)
BUNDLE_FILES=(agent.toml ca.crt node.crt check.crt node.key)

fail() {
    echo "error: $*" >&2
    exit 1
}

require_machine() {
    # Not uname: a 32-bit Raspberry Pi OS often runs on a 64-bit kernel.
    [[ $(getconf LONG_BIT) == 64 ]] ||
        fail "this OS is 32-bit, for which onnxruntime has no build; install the 64-bit Raspberry Pi OS"
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
        fail "fleetfit needs Python 3.11 or later, as in Raspberry Pi OS 12 (Bookworm)"
    [[ -d $ROOT/run/systemd/system ]] || fail "systemd is not running; see docs/deployment.md for other ways"
}

require_root() {
    [[ $(id -u) == 0 ]] || fail "run this with sudo"
}

# Only the files that a bundle should hold are read, and never under the archive's own paths.
unpack_bundle() {
    local listing name file
    listing=$(tar --list --gzip --force-local --file "$bundle" 2>/dev/null) ||
        fail "cannot read $bundle as a bundle from fleetfit enroll or fleetfit renew"
    name=${listing%%/*}
    for file in "${BUNDLE_FILES[@]}"; do
        if grep -qxF -- "$name/$file" <<<"$listing"; then
            tar --extract --gzip --force-local --to-stdout --file "$bundle" -- "$name/$file" >"$scratch/$file"
        fi
    done
    [[ -s $scratch/node.crt ]] || fail "$bundle is not a node's bundle"
    if [[ -f $ETC/node/node.crt && -f $ETC/node/agent.toml ]]; then
        grep -qE "^node *= *[\"']${name}[\"']" "$ETC/node/agent.toml" ||
            fail "$bundle is for $name, and this is another node; to replace it, first run: install.sh uninstall --purge"
    elif [[ ! -f $scratch/node.key ]]; then
        fail "$bundle only renews a node; first install its bundle from fleetfit enroll"
    fi
}

install_packages() {
    local missing=()
    python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
    [[ $action != gateway || -x $ROOT/usr/sbin/mosquitto ]] || missing+=(mosquitto)
    ((${#missing[@]})) || return 0
    [[ -z $wheels ]] || fail "an offline install needs these packages from apt first: ${missing[*]}"
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
    # The package starts a broker of its own, which nobody asked for.
    [[ ${missing[*]} != *mosquitto* ]] || systemctl disable --now mosquitto.service
}

# Each release is built beside the one in use, so a failed upgrade leaves the old one running.
install_release() {
    local status=0 wanted=("$SOURCE")
    [[ -z $wheels ]] || wanted=(--no-index --find-links "$wheels" fleetfit)
    mkdir -p "$OPT"
    unfinished=$(mktemp -d "$OPT/release-XXXXXX")
    chmod 755 "$unfinished"
    echo "Installing fleetfit and its libraries; on a Pi this takes some minutes."
    python3 -m venv "$unfinished"
    # /tmp may be in RAM, of which a Pi has too little for the wheels.
    TMPDIR=$scratch "$unfinished/bin/pip" install --quiet --no-cache-dir --prefer-binary "${wanted[@]}" ||
        fail "pip could not install fleetfit; any earlier install is untouched"
    ORT_DISABLE_TELEMETRY=1 "$unfinished/bin/python" -c 'import onnxruntime, sklearn.svm' || status=$?
    ((status <= 128)) ||
        fail "loading onnxruntime and scikit-learn died of SIG$(kill -l "$status"): these builds do not suit this processor"
    ((status == 0)) || fail "onnxruntime or scikit-learn does not load; any earlier install is untouched"

    sync --file-system "$unfinished"
    previous=$(readlink "$OPT/current" || true)
    switch_to "${unfinished##*/}"
    unfinished=
    mkdir -p "${COMMAND%/*}"
    ln -sfn "$OPT/current/bin/fleetfit" "$COMMAND"
}

switch_to() {
    ln -sfn "$1" "$OPT/next"
    mv -T "$OPT/next" "$OPT/current"
}

remove_old_releases() {
    find "$OPT" -maxdepth 1 -name 'release-*' ! -name "$(readlink "$OPT/current")" -exec rm -rf {} +
}

# A service's user, and its config folder, in which `state` leads to the one place it may write.
prepare_service() {
    local user=$1 folder=$ETC/$2
    getent passwd "$user" >/dev/null ||
        useradd --system --user-group --home-dir /nonexistent --shell /usr/sbin/nologin "$user"
    mkdir -p "$folder" "$STATE/$user"
    chmod 700 "$STATE/$user"
    chown -R "$user:" "$STATE/$user"
    [[ -e $folder/state ]] || ln -sfn "$STATE/$user" "$folder/state"
}

give() {
    local user=$1 file
    shift
    for file in "$@"; do
        [[ ! -e $file ]] || chown "$user:" "$file"
    done
}

install_units() {
    local service
    for service in "$@"; do
        install -D -m 644 "$SOURCE/systemd/$service.service" "$UNITS/$service.service"
    done
    systemctl daemon-reload
    systemctl enable --quiet "$@"
}

set_up_gateway() {
    prepare_service fleetfit-coordinator gateway
    # A restored backup may carry another machine's user ids.
    give fleetfit-coordinator "$ETC/gateway/coordinator.key"
    give mosquitto "$ETC"/gateway/broker/{broker.key,crl.pem,acl,passwords}
    install_units fleetfit-broker fleetfit-coordinator
}

set_up_node() {
    local group
    prepare_service fleetfit-agent node
    chgrp fleetfit-agent "$ETC/node"
    chmod 750 "$ETC/node"
    for group in "${SENSOR_GROUPS[@]}"; do
        if getent group "$group" >/dev/null; then
            usermod --append --groups "$group" fleetfit-agent
        fi
    done
    give fleetfit-agent "$ETC/node/node.key"
    install_units fleetfit-agent
}

install_bundle() {
    local file target
    for file in "${BUNDLE_FILES[@]}"; do
        [[ -f $scratch/$file ]] || continue
        target=$ETC/node/$file
        if [[ $file == agent.toml && -f $target ]] && ! cmp --silent "$scratch/$file" "$target"; then
            echo "Keeping $target as it is; the bundle's is beside it, as agent.toml.new."
            target=$target.new
        fi
        install -m "$([[ $file == *.key ]] && echo 600 || echo 644)" "$scratch/$file" "$target.part"
        sync "$target.part"
        mv "$target.part" "$target"
    done
    give fleetfit-agent "$ETC/node/node.key"
}

# One machine can be a gateway and a node, and both then run the one release.
restart_services() {
    local service
    for service in "$@"; do
        if [[ -f $UNITS/$service.service ]] && ! systemctl restart "$service"; then
            [[ -z $previous ]] || go_back
            fail "$service does not start${previous:+, so the earlier release is back}; journalctl -u $service says why"
        fi
    done
}

go_back() {
    switch_to "$previous"
    systemctl try-restart "${SERVICES[@]}" 2>/dev/null || true # not all of them are installed
}

report() {
    local config=$ETC/node/agent.toml
    if [[ $action == gateway && ! -f $ETC/gateway/coordinator.toml ]]; then
        echo "Installed. Next: cd $ETC/gateway && sudo fleetfit init"
    elif [[ $action == gateway ]]; then
        echo "Installed and running."
    elif [[ ! -f $config ]]; then
        echo "Installed. Next, with a bundle from the gateway: sudo $0 bundle BUNDLE"
    elif runuser -u fleetfit-agent -- "$COMMAND" check --config "$config"; then
        echo "Installed and running."
    else
        echo "Installed. The agent keeps trying; to check again: sudo -u fleetfit-agent fleetfit check --config $config"
    fi
}

uninstall() {
    local service
    for service in "${SERVICES[@]}"; do
        [[ -f $UNITS/$service.service ]] || continue
        systemctl disable --quiet --now "$service"
        rm "$UNITS/$service.service"
    done
    systemctl daemon-reload
    rm -rf "$OPT" "$COMMAND"
    if [[ -z $purge ]]; then
        echo "Removed. Keys and configs are still in $ETC, and state in $STATE/fleetfit-*."
        return
    fi
    rm -rf "$ETC"
    for service in fleetfit-agent fleetfit-coordinator; do
        rm -rf "${STATE:?}/$service" "$UNITS/$service.service.d"
        if getent passwd "$service" >/dev/null; then userdel "$service"; fi
    done
    echo "Removed, with keys, configs and state."
}

action=${1:---help} bundle='' wheels='' purge='' previous='' unfinished='' scratch=''
shift || true
while (($#)); do
    case $action:$1 in
        *:--help | *:-h) action=--help ;;
        gateway:--wheels | node:--wheels)
            compgen -G "${2:-}/fleetfit-*.whl" >/dev/null ||
                fail "--wheels needs a folder with fleetfit's wheel in it, as made by: pip wheel . -w DIR"
            wheels=$2
            shift
            ;;
        uninstall:--purge) purge=yes ;;
        node:[!-]* | bundle:[!-]*)
            [[ -z $bundle ]] || fail "a node takes one bundle"
            bundle=$1
            ;;
        *) action=wrong ;;
    esac
    shift
done

case $action:$bundle in
    --help:* | -h:*)
        usage
        exit
        ;;
    uninstall:)
        require_root
        uninstall
        exit
        ;;
    gateway: | node:* | bundle:?*) ;;
    *)
        usage >&2
        exit 2
        ;;
esac

require_machine
require_root
trap 'rm -rf "$scratch" "$unfinished"' EXIT
scratch=$(mktemp -d "$ROOT/var/tmp/fleetfit-XXXXXX")
[[ -z $bundle ]] || unpack_bundle

if [[ $action == bundle ]]; then
    [[ -f $UNITS/fleetfit-agent.service ]] || fail "the agent is not installed; run: install.sh node BUNDLE"
    install_bundle
    restart_services fleetfit-agent
else
    install_packages
    install_release
    "set_up_$action"
    [[ -z $bundle ]] || install_bundle
    restart_services "${SERVICES[@]}"
    remove_old_releases
fi
report
