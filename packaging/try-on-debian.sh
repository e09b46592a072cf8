#!/usr/bin/env bash
# try-on-debian.sh [MIRROR]: as root, makes a minimal Debian with debootstrap. There a user who is not root, but may sudo, runs the
# README's first commands on the source archive, then makes the package, installs it and builds a program against it.
#
# It downloads several hundred megabytes and builds everything twice, so it is for a release and not for every change. A chroot
# allows a user no namespaces, so the tests that need them are skipped.
set -euo pipefail
cd "$(dirname "$0")/.."
((EUID == 0)) || { echo "this needs root" >&2 && exit 1; }

if [[ -z ${DEBIAN_ROOT:-} ]]; then
    DEBIAN_ROOT=$(mktemp -d --tmpdir railhead-debian.XXXXXX)
    # The mounts go with their namespace, before this runs.
    trap 'rm -rf --one-file-system "$DEBIAN_ROOT"' EXIT
    DEBIAN_ROOT=$DEBIAN_ROOT unshare --mount --pid --fork --kill-child "$PWD/packaging/try-on-debian.sh" "$@"
    exit
fi

inside() { # USER SCRIPT
    printf '\n== As %s:\n%s\n' "$1" "$2"
    chroot "$DEBIAN_ROOT" env -i /usr/sbin/runuser --login "$1" --command "set -e; $2"
}

chmod 755 "$DEBIAN_ROOT"
debootstrap --variant=minbase --include=sudo bookworm "$DEBIAN_ROOT" "$@" | tail -n 1
mount -t proc proc "$DEBIAN_ROOT/proc"
mount -t sysfs -o ro sysfs "$DEBIAN_ROOT/sys"
mount -t tmpfs shm "$DEBIAN_ROOT/dev/shm"
mount -t devpts -o ptmxmode=666 devpts "$DEBIAN_ROOT/dev/pts"
cp /etc/hosts "$DEBIAN_ROOT/etc/hosts"
printf '#!/bin/sh\nexit 101\n' >"$DEBIAN_ROOT/usr/sbin/policy-rc.d"
chmod +x "$DEBIAN_ROOT/usr/sbin/policy-rc.d"
inside root 'useradd --create-home --shell /bin/bash ada; echo "ada ALL=(ALL) NOPASSWD: ALL" >/etc/sudoers.d/ada'

archive=$(basename "$(sh packaging/archive.sh "$DEBIAN_ROOT/tmp")")
source=${archive%.tar.gz}
inside ada "tar -xf /tmp/$archive"
mapfile -t commands < <(awk '/^```/ { if (++fences == 2) exit; next } fences' README.md)

failed=()
for command in "${commands[@]}"; do
    inside ada "cd $source; $command" || failed+=("$command")
done
inside ada "cd $source; ./dev package; sudo apt-get install -qy ./build/release/railhead_*.deb | tail -n 3"
inside ada "rm -r $source
    cc /usr/share/doc/railhead/examples/hello.c \$(pkg-config --cflags --libs railhead) -o hello
    railhead run -n 4 ./hello"
((${#failed[@]} == 0)) || { printf 'failed: %s\n' "${failed[@]}" >&2 && exit 1; }
echo "All went well."
