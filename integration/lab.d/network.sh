# shellcheck shell=bash disable=SC2154
# The lab's network, with LAB_NETWORK=1. Each node is a network namespace, with a link to a bridge
# in the namespace "core". The main Ceph cluster, the CLI and the tests run there, and nothing leads out of it.

nodes=(coordinator-{1,2,3} host-{a,b} second)

namespace_of() { echo "poolshift-$(printf %s "$dir" | cksum | cut -d' ' -f1)-$1"; }

number_of() {
    case $1 in
    ceph) echo 1 ;;
    host-a) echo 2 ;;
    host-b) echo 3 ;;
    second) echo 4 ;;
    coordinator-[123]) echo "1${1#coordinator-}" ;;
    *) die "'$1' is not one of: ${nodes[*]}" ;;
    esac
}

# address_of NODE: on loopback only the hosts have their own, since members at one address are
# taken to share a host.
address_of() {
    if [ "$network" = 1 ]; then
        echo "192.0.2.$(number_of "$1")"
    elif [[ $1 = host-* ]]; then
        echo "127.0.0.$(number_of "$1")"
    else
        echo 127.0.0.1
    fi
}

# Sets `within` to the words that run a command on that node.
choose_node() {
    within=()
    [ "$network" != 1 ] || [ "$1" = ceph ] || within=(nsenter "--net=/run/netns/$(namespace_of "$1")")
}

is_in_core() { [ "$network" != 1 ] || [ /proc/self/ns/net -ef "/run/netns/$(namespace_of core)" ]; }

# go_on_in_core ARGUMENT...: runs the lab's command again in the core, unless it is there.
go_on_in_core() {
    ! is_in_core || return 0
    choose_node core
    LAB_INSTALL=no exec "${within[@]}" "$root/integration/lab" "$@"
}

create_network() {
    local core node own
    core=$(namespace_of core)
    [ "$network" = 1 ] && [ ! -e "/run/netns/$core" ] || return 0
    ip netns add "$core"
    # Without an address of its own, the bridge takes a port's, and every node loses Ceph when that port leaves.
    ip -n "$core" -batch - <<LINES
link set lo up
link add lab up address 02:00:00:00:00:01 type bridge
address add $(address_of ceph)/24 dev lab
LINES
    for node in "${nodes[@]}"; do
        own=$(namespace_of "$node")
        ip netns add "$own"
        ip -n "$core" link add "$node" up master lab type veth peer name eth0 netns "$own"
        ip -n "$own" -batch - <<LINES
link set lo up
link set eth0 up
address add $(address_of "$node")/24 dev eth0
LINES
    done
}

erase_network() {
    local node
    for node in "${nodes[@]}" core; do
        [ ! -e "/run/netns/$(namespace_of "$node")" ] || ip netns delete "$(namespace_of "$node")"
    done
}

limit_rate() {
    local queue=(tbf rate "$2mbit" burst 512kb latency 5ms)
    [ "$2" != 0 ] || queue=(pfifo)
    tc qdisc replace dev "$1" root "${queue[@]}"
    tc -n "$(namespace_of "$1")" qdisc replace dev eth0 root "${queue[@]}"
}

# Not every kernel has netem, so the link is led through VDE's wirefilter, between two taps.
delay_link() {
    local number device
    number=$(number_of "$1")
    kill_process "wire-$1"
    kill_process "hub-$1"
    ip link set "$1" master lab
    for device in {via,near,far}-"$number"; do ip link delete "$device" 2>/dev/null || true; done
    [ "$2" != 0 ] || return 0
    ip -batch - <<LINES
link add via-$number up type bridge
tuntap add near-$number mode tap
tuntap add far-$number mode tap
link set near-$number up master via-$number
link set far-$number up master lab
LINES
    rm -rf "$dir/hub-$1"
    # Both programs end when their input does.
    spawn "hub-$1" sh -c 'sleep infinity | "$@"' - vde_switch --hub --tap "near-$number" --sock "$dir/hub-$1"
    await "hub-$1" test -S "$dir/hub-$1/ctl"
    spawn "wire-$1" sh -c 'sleep infinity | "$@"' - wirefilter -v "$dir/hub-$1:tap://far-$number" -d "$2"
    await "wire-$1" sh -c "bridge link show dev far-$number | grep forwarding"
    ip link set "$1" master "via-$number"
}

# shape_link NODE rate MBIT | delay MILLISECONDS | cut | mend
shape_link() {
    [ "$network" = 1 ] || die "this lab has no network; start one with LAB_NETWORK=1"
    [[ " ${nodes[*]} " = *" $1 "* ]] || die "'$1' is not one of: ${nodes[*]}"
    case $2 in
    rate) limit_rate "$1" $((10#$3)) ;;
    delay) delay_link "$1" $((10#$3)) ;;
    # A port that is disabled drops packets, and the node still sees its link.
    cut) bridge link set dev "$1" state disabled ;;
    mend) bridge link set dev "$1" state forwarding ;;
    esac
}
