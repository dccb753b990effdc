# shellcheck shell=bash disable=SC2154
# A Ceph cluster with cephx, in $dir/CLUSTER. The main one is called "ceph".

ceph_in() { ceph -c "$dir/$1/ceph.conf" --connect-timeout 20 "${@:2}"; }

# The main cluster's daemons are "mon", "mgr", "osd", "osd-1"...; another's have its prefix.
daemon_name() {
    local name=$2
    [ "$1" = ceph ] || name=$1-$name
    [ "${3:-0}" = 0 ] || name=$name-$3
    echo "$name"
}

write_ceph_conf() {
    # Ports of its own: a client that found another cluster's OSD at its dead one's address would hang.
    local home=$dir/$1 first=$((port_base + 30)) last=$((port_base + 149))
    [ "$1" = ceph ] || first=$((port_base + 150)) last=$((port_base + 199))
    # Debian 13's Ceph looks for its plug-ins in the wrong place.
    local libraries
    libraries=/usr/lib/$(gcc -print-multiarch)
    cat >"$home/ceph.conf" <<CONF
[global]
fsid = $2
mon host = $3
public addr = $(address_of "$1")
cluster addr = $(address_of "$1")
ms bind port min = $first
ms bind port max = $last
run dir = $home
log file = $home/\$name.log
mon cluster log file = $home/cluster.log
crash dir = $home
admin socket =
osd class dir = $libraries/rados-classes
erasure code dir = $libraries/ceph/erasure-code
osd pool default size = 1
osd pool default min size = 1
osd pool default pg autoscale mode = off
osd crush chooseleaf type = 0
mon allow pool size one = true
mon allow pool delete = true
mon warn on pool no redundancy = false
mon data avail warn = 1
mon data avail crit = 1
auth allow insecure global id reclaim = false
[client]
keyring = $home/keyring
log file = /dev/null
client mount timeout = 30
[mon]
mon data = $home/mon
mgr initial modules = iostat
paxos propose interval = $([ "$quick" = 1 ] && echo 0.01 || echo 1)
paxos min wait = $([ "$quick" = 1 ] && echo 0.001 || echo 0.05)
[mgr]
mgr data = $home/mgr
keyring = $home/mgr/keyring
[osd]
osd data = $home/osd\$id
admin socket = $home/osd\$id.asok
keyring = $home/osd\$id/keyring
osd objectstore = bluestore
bluestore block create = true
bluestore block size = $((${LAB_OSD_GIB:-40} << 30))
osd memory target = 2147483648
osd class update on start = false
osd max markdown count = 1000
CONF
    [ "$quick" = 0 ] || cat >>"$home/ceph.conf" <<CONF
osd enable op tracker = false
debug osd = 0/0
debug bluestore = 0/0
debug rocksdb = 0/0
[global]
clog to monitors = false
debug mon = 0/0
debug paxos = 0/0
debug rocksdb = 0/0
debug mgr = 0/0
CONF
}

create_monitor() {
    local home=$dir/$1 fsid addrs
    fsid=$(new_uuid)
    addrs="[v2:$(address_of "$1"):$(port "$1-v2"),v1:$(address_of "$1"):$(port "$1-v1")]"
    rm -rf "$home"
    mkdir -p "$home"/{mon,mgr}
    write_ceph_conf "$1" "$fsid" "$addrs"
    # From Ceph 20.2.4 on, these keys are of the type aes256k, and the cluster allows no other.
    on "$1" ceph-authtool -C "$home/keyring" -g -n mon. --cap mon 'allow *'
    on "$1" ceph-authtool "$home/keyring" -g -n client.admin \
        --cap mon 'allow *' --cap osd 'allow *' --cap mgr 'allow *'
    on "$1" monmaptool --create --fsid "$fsid" --addv a "$addrs" "$home/monmap"
    on "$1" ceph-mon -c "$home/ceph.conf" --mkfs -i a --keyring "$home/keyring" --monmap "$home/monmap"
    touch "$home/has-monitor"
}

create_osd() {
    local data=$dir/$1/osd$2 uuid key
    if [ ! -f "$data/identity" ]; then
        mkdir -p "$data"
        echo "$(new_uuid) $(on "$1" ceph-authtool --gen-print-key)" >"$data/identity"
    fi
    read -r uuid key <"$data/identity"
    echo "{\"cephx_secret\": \"$key\"}" | ceph_in "$1" osd new "$uuid" "$2" -i -
    ceph-authtool -C "$data/keyring" -n "osd.$2" -a "$key"
    on "$1" ceph-osd -c "$dir/$1/ceph.conf" -i "$2" --mkfs --osd-uuid "$uuid"
}

osd_map() { ceph_in "$1" osd dump --format json | jq -e "$2"; }

start_osd() {
    local name epoch
    name=$(daemon_name "$1" osd "$2")
    ! is_running "$name" || return 0
    [ -f "$dir/$1/osd$2/ready" ] || create_osd "$1" "$2" >>"$dir/log/setup.log" 2>&1
    # The map still calls a killed OSD "up" for a while.
    epoch=$(osd_map "$1" .epoch)
    # Upstream builds the OSD with tcmalloc, and Debian does not.
    choose_node "$1"
    spawn "$name" "${within[@]}" "$in_debian" "$(system_of "$1")" env LD_PRELOAD=libtcmalloc_minimal.so.4 ceph-osd -c "$dir/$1/ceph.conf" -f -i "$2"
    await "$name" osd_map "$1" ".osds[] | select(.osd == $2) | .up == 1 and .up_from > $epoch"
}

# An OSD chooses whether to delay a connection as it accepts it, so all are started again.
delay_requests() {
    local data osd
    ceph_in ceph config set osd ms_inject_delay_type "$([ "$1" = 0 ] && echo none || echo client)"
    ceph_in ceph config set osd ms_inject_delay_probability 1
    ceph_in ceph config set osd ms_inject_delay_max "$((10#$1))e-3"
    for data in "$dir"/ceph/osd[0-9]*/; do
        osd=$(basename "$data" | tr -d osd)
        kill_process "$(daemon_name ceph osd "$osd")"
        start_osd ceph "$osd"
    done
}

create_pools_and_users() {
    local home=$dir/$1 pool
    for pool in volumes volumes.hdd poolshift; do ceph_in "$1" osd pool create $pool 8; done
    for pool in volumes volumes.hdd; do rbd -c "$home/ceph.conf" pool init $pool; done
    ceph_in "$1" osd pool application enable poolshift poolshift
    # The capabilities of docs/security.md. Only a coordinator may read the journal.
    local volumes='profile rbd pool=volumes, profile rbd pool=volumes.hdd, profile rbd pool=volumes.ec'
    volumes+=', profile rbd pool=retiring, profile rbd pool=images, profile rbd pool=backups'
    ceph_in "$1" auth get-or-create client.cinder mon 'profile rbd' osd "$volumes" >"$home/cinder.keyring"
    ceph_in "$1" auth get-or-create client.poolshift-agent mon 'profile rbd' \
        osd "$volumes" >"$home/poolshift-agent.keyring"
    ceph_in "$1" auth get-or-create client.poolshift mon 'profile rbd' \
        osd "$volumes, allow rwx pool=poolshift" >"$home/poolshift.keyring"
    if [ -d "$home/osd2" ]; then
        ceph_in "$1" osd erasure-code-profile set small k=2 m=1 crush-failure-domain=osd
        ceph_in "$1" osd pool create volumes.ec 4 4 erasure small
        ceph_in "$1" osd pool set volumes.ec allow_ec_overwrites true
        [ "$(on "$1" ceph-osd --version | awk '{print int($3)}')" -lt 20 ] ||
            ceph_in "$1" osd pool set volumes.ec allow_ec_optimizations true
        ceph_in "$1" osd pool application enable volumes.ec rbd
    fi
    touch "$home/has-pools"
}

start_cluster() {
    local home=$dir/$1 mon osd osds=3
    mon=$(daemon_name "$1" mon)
    [ -f "$home/has-monitor" ] || create_monitor "$1" >>"$dir/log/setup.log"
    choose_node "$1"
    spawn "$mon" "${within[@]}" "$in_debian" "$(system_of "$1")" ceph-mon -c "$home/ceph.conf" -f -i a
    await "$mon" ceph_in "$1" mon stat
    [ -s "$home/mgr/keyring" ] || ceph_in "$1" auth get-or-create mgr.a \
        mon 'allow profile mgr' osd 'allow *' mds 'allow *' >"$home/mgr/keyring"
    spawn "$(daemon_name "$1" mgr)" "${within[@]}" "$in_debian" "$(system_of "$1")" ceph-mgr -c "$home/ceph.conf" -f -i a
    [ "$1" != ceph ] || osds=${LAB_OSDS:-1}
    for ((osd = 0; ; osd++)); do
        ((osd < osds)) || [ -d "$home/osd$osd" ] || break
        start_osd "$1" $osd
    done
    [ -f "$home/has-pools" ] || create_pools_and_users "$1" >>"$dir/log/setup.log" 2>&1
}
