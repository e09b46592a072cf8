# shellcheck shell=bash
# Cases that need a kernel of their own, for Soft-RoCE and netem. QEMU emulates a guest with no network device, which
# sees this host's files read-only. Its kernel is Debian's, downloaded once into ~/.cache/railhead and not installed.
source "$(dirname "${BASH_SOURCE[0]}")/case.sh"

GUEST_SCRIPT=$(realpath "$0")
GUEST_CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/railhead/guest-$(cksum <"${BASH_SOURCE[0]}" | cut -d ' ' -f 1)

guest_init() {
    cat <<'END'
#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc
for module in $(cat /modules/order); do insmod /modules/$module; done
share="-t 9p -o trans=virtio,version=9p2000.L,msize=512000"
mount $share,ro,cache=loose host /root || poweroff -f
cd /root
mount -t proc proc proc && mount -t sysfs sys sys && mount -t devtmpfs dev dev && mount -t tmpfs run run
mkdir dev/shm run/tmp run/job && ln -s /proc/self/fd dev/fd
mount -t tmpfs shm dev/shm && mount $share job run/job
cp /bin/busybox run/ && hostname localhost
exec switch_root /root /run/busybox sh -c '/bin/bash /run/job/command; /run/busybox sync; /run/busybox poweroff -f'
END
}

# Soft-RoCE asks for crc32 only at run time, so depmod does not know that it needs it.
make_guest() { # FOLDER
    local kernel version module
    kernel=$(apt-cache depends linux-image-amd64 2>/dev/null | awk '/Depends: linux-image/ { print $2; exit }') || true
    [[ $kernel ]] || skip "apt does not know Debian's linux-image-amd64"
    apt-get -qq download "$kernel" busybox-static 2>download.log || skip "cannot download $kernel: $(<download.log)"
    mkdir -p unpacked initrd/{bin,modules,proc,root} "$1"
    dpkg -x busybox-static*.deb unpacked
    dpkg-deb --fsys-tarfile linux-image*.deb | tar -x -C unpacked --wildcards '*/vmlinuz*' '*/modules.*' '*/kernel/'{crypto,lib}'/*' \
        '*/kernel/drivers/'{virtio/,infiniband/core/,infiniband/sw/,net/veth}'*' '*/kernel/fs/'{9p,netfs,fscache}'/*' \
        '*/kernel/net/'{9p/,sched/sch_netem,ipv4/udp_tunnel,ipv6/ip6_udp_tunnel}'*'
    version=$(ls unpacked/lib/modules)
    depmod -b unpacked "$version"
    modprobe -d "$PWD/unpacked" -S "$version" -a --show-depends virtio_pci 9pnet_virtio 9p crc32_generic rdma_rxe veth sch_netem |
        awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
        cp "$module" initrd/modules/
        basename "$module"
    done >initrd/modules/order
    cp unpacked/bin/busybox initrd/bin/
    guest_init >initrd/init
    chmod +x initrd/init
    (cd initrd && find . | cpio -o -H newc --quiet) >initrd.cpio
    mv "unpacked/boot/vmlinuz-$version" "$1/kernel"
    mv initrd.cpio "$1/initrd"
}

# Runs the case again inside the guest, and ends with its outcome. There, it does nothing.
enter_guest() { # CASE
    [[ -z ${FIELD_IN_GUEST:-} ]] || return 0
    [[ $(uname -m) == x86_64 ]] || skip "the guest runs this host's programs, and is an x86-64"
    need qemu-system-x86_64 apt-get depmod cpio rdma tc setpriv
    [[ -s $GUEST_CACHE/initrd ]] || make_guest "$GUEST_CACHE"
    mkdir job
    printf 'export PATH=%q BIN=%q TMPDIR=/run/tmp PATIENCE=600 FIELD_IN_GUEST=1\nbash %q %q &>/run/job/output\necho $? >/run/job/status\n' \
        "$PATH" "${PATH%%:*}" "$GUEST_SCRIPT" "$1" >job/command
    # The simplest processor is the quickest to emulate.
    timeout 1400 qemu-system-x86_64 -accel tcg -cpu qemu64 -smp "${GUEST_CPUS:-1}" -m 768 -nodefaults -nic none -display none -no-reboot \
        -serial file:console.log -kernel "$GUEST_CACHE/kernel" -initrd "$GUEST_CACHE/initrd" \
        -append 'console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests no_timer_check' \
        -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
        -virtfs local,path=job,mount_tag=job,security_model=none </dev/null || true
    cat job/output || true
    [[ -s job/status ]] || fail "the guest did not finish"
    exit "$(<job/status)"
}

# In the guest: rxe1 on va (10.77.0.1) and rxe2 on vb (10.77.0.2). The rules send packets between them over the
# wire, though both addresses are local, so that netem on it applies.
roce_pair() {
    ip -batch - <<'END'
link add va type veth peer name vb
address add 10.77.0.1/24 dev va
address add 10.77.0.2/24 dev vb
address add fd77::1/64 dev va nodad
link set va up
link set vb up
rule add pref 100 lookup local
rule del pref 0
rule add pref 10 iif va lookup local
rule add pref 11 iif vb lookup local
rule add pref 20 from 10.77.0.1 to 10.77.0.2 lookup 101
rule add pref 21 from 10.77.0.2 to 10.77.0.1 lookup 102
route add 10.77.0.2 dev va table 101
route add 10.77.0.1 dev vb table 102
END
    echo 1 >/proc/sys/net/ipv4/conf/all/accept_local
    rdma link add rxe1 type rxe netdev va
    rdma link add rxe2 type rxe netdev vb
}

roce_packets() { cat "/sys/class/infiniband/$1/ports/1/hw_counters/rcvd_pkts"; } # DEVICE: received so far
