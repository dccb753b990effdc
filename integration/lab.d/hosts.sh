# shellcheck shell=bash disable=SC2154
# A compute host: a libvirtd in mount and UTS namespaces of its own, with its files in
# $dir/host-X.

host_uri() {
    echo "qemu+unix:///system?socket=$dir/host-$1/run/$([ "$modular" = 1 ] && echo virtqemud || echo libvirt)-sock"
}

virsh_on() { virsh -q -c "$(host_uri "$1")" "${@:2}"; }

configure_host() {
    local home=$dir/host-$1 daemon user=root group=root namespaces=
    mkdir -p "$home"/{etc/hooks/qemu.d,lib,run,log,cache}
    if [ "$network" = 1 ]; then
        user=libvirt-qemu group=libvirt-qemu namespaces='"mount"'
        # If QEMU's user may not open /dev/kvm, libvirt probes QEMU again at every call, for seconds.
        [ ! -e /dev/kvm ] || group=+$(stat -c %g /dev/kvm)
    fi
    cat >"$home/etc/qemu.conf" <<CONF
user = "$user"
group = "$group"
security_driver = "none"
cgroup_controllers = [ ]
namespaces = [ $namespaces ]
remember_owner = 0
stdio_handler = "file"
CONF
    # With this capability, libvirt asks each new QEMU for its CPU's features one by one.
    [ "$quick" = 0 ] || echo 'capability_filters = [ "cpu-unavailable-features" ]' >>"$home/etc/qemu.conf"
    cat >"$home/etc/libvirtd.conf" <<CONF
host_uuid = "$(new_uuid)"
auth_unix_rw = "none"
log_outputs = "3:file:$home/log/libvirtd.log"
CONF
    for daemon in "${modular_daemons[@]}"; do ln -s libvirtd.conf "$home/etc/$daemon.conf"; done
}

define_secret() {
    local host=$1 cluster=$2 uuid=$3
    ! virsh_on "$host" secret-get-value "$uuid" >/dev/null 2>&1 || return 0
    virsh_on "$host" secret-define /dev/stdin >/dev/null <<XML
<secret><uuid>$uuid</uuid><usage type='ceph'><name>$cluster cinder</name></usage></secret>
XML
    awk '$1 == "key" {printf "%s", $3}' "$dir/$cluster/cinder.keyring" |
        virsh_on "$host" secret-set-value "$uuid" --file /dev/stdin >/dev/null
}

define_secrets() {
    define_secret "$1" ceph "$secret_uuid"
    [ ! -d "$dir/second" ] || define_secret "$1" second "$second_secret_uuid"
}

start_host() {
    local home=$dir/host-$1 daemon=(/usr/sbin/libvirtd --pid-file /run/libvirt/libvirtd.pid)
    [ "$modular" != 1 ] || daemon=("$root/integration/lab.d/activate" "${modular_daemons[@]/#/$(modular_folder)/}")
    [ -f "$home/etc/libvirtd.conf" ] || configure_host "$1"
    deploy_guard "$1"
    choose_node "host-$1"
    # shellcheck disable=SC2016
    spawn "libvirtd-$1" "${within[@]}" "$in_debian" "$(system_of "$1")" unshare --mount --uts bash -ec '
        mkdir -p /run/libvirt
        hostname "$2"
        mount --bind "$1/etc" /etc/libvirt
        mount --bind "$1/lib" /var/lib/libvirt
        mount --bind "$1/run" /run/libvirt
        mount --bind "$1/log" /var/log/libvirt
        mount --bind "$1/cache" /var/cache/libvirt
        exec "${@:3}"' - "$home" "host-$1" "${daemon[@]}"
    await "libvirtd-$1" virsh_on "$1" list
    define_secrets "$1"
}

# Guests outlive their libvirtd, which recorded their pids. A pid counts only while its
# process has that host's folder mounted.
stop_guests() {
    local file pid
    for file in "$dir"/host-?/run/qemu/*.pid; do
        pid=$(cat "$file" 2>/dev/null) || continue
        [ "/proc/$pid/root/run/libvirt/qemu" -ef "$(dirname "$file")" ] || continue
        kill -KILL "$pid" 2>/dev/null || true
        await_exit "$pid"
    done
}
