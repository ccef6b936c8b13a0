#!/usr/bin/env bash
# Runs two agents as aarch64 on an emulated Cortex-A53, a Pi 3's core, against a native gateway.
# usage: deploy/trials/arm.sh WORK_DIR
# It needs debootstrap (so root), qemu-user-static, mosquitto, and fleetfit on the PATH.
set -euo pipefail

SOURCE=$(cd "$(dirname "$0")/../.." && pwd)
work=$(realpath "${1:?usage: arm.sh WORK_DIR}")
root=$work/arm64 site=$work/arm64-site

if [[ ! -x $root/usr/bin/python3.11 ]]; then
    debootstrap --foreign --arch=arm64 --variant=minbase --include=python3,libstdc++6 bookworm "$root"
    for package in "$root"/var/cache/apt/archives/{python3,lib}*.deb; do
        dpkg-deb --fsys-tarfile "$package" | tar --extract --keep-directory-symlink --directory "$root"
    done
fi
# qemu looks for each file here first. onnxruntime crashes if this one describes an x86.
[[ ! -L $root/proc ]] || rm "$root/proc" # in a container, debootstrap links it to the real one
mkdir -p "$root/proc"
for core in 0 1 2 3; do
    printf '%s\t: %s\n' processor $core Features 'fp asimd evtstrm crc32 cpuid' \
        'CPU implementer' 0x41 'CPU architecture' 8 'CPU variant' 0x0 'CPU part' 0xd03 'CPU revision' 4
    echo
done >"$root/proc/cpuinfo"

rm -rf "$site"
python3 -m pip install --quiet --target "$site" --python-version 3.11 --only-binary :all: \
    --platform manylinux2014_aarch64 --platform manylinux_2_28_aarch64 "$SOURCE"

# With -0 this script is sys.executable, so the agent's worker is emulated too.
cat >"$work/arm64-python" <<END
#!/bin/sh
export PYTHONHOME="$root/usr" PYTHONPATH="$site" PYTHONSAFEPATH=1
exec qemu-aarch64-static -cpu cortex-a53 -L "$root" -0 "\$0" "$root/usr/bin/python3.11" "\$@"
END
chmod +x "$work/arm64-python"

exec python3 "$SOURCE/deploy/trials/arm_fleet.py" "$work/arm64-python"
