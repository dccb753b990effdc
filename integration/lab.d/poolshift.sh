# shellcheck shell=bash disable=SC2154
# poolshift's own daemons and their configuration.

url_of() { echo "http://127.0.0.1:$(port "$1")"; }

api() { curl -fsS --noproxy '*' --max-time 2 "$(url_of "$1")$2"; }

leader_url() {
    local name
    for name in coordinator-{1,2,3}; do
        if api "$name" /v1/leader 2>/dev/null | jq -e .leading >/dev/null; then break; fi
    done
    url_of "$name"
}

cluster_settings() {
    printf '\n[clusters.%s]\nconf = "%s"\nuser = "poolshift"\nkeyring = "%s"\n' \
        "$1" "$dir/$1/ceph.conf" "$dir/$1/poolshift.keyring"
}

shared_settings() {
    printf 'coordinators = ["%s", "%s", "%s"]\n' \
        "$(url_of coordinator-1)" "$(url_of coordinator-2)" "$(url_of coordinator-3)"
    cluster_settings ceph
    if [ -d "$dir/second" ]; then
        cluster_settings second
        printf '\n[types.second]\ncluster = "second"\npool = "volumes"\n'
        printf 'user = "cinder"\nsecret_uuid = "%s"\n' "$second_secret_uuid"
    fi
    printf '\n[types.fast]\npool = "volumes"\n\n[types.slow]\npool = "volumes.hdd"\n'
}

# write_settings NAME: the shared settings, standard input, then $dir/etc/NAME.extra if any.
write_settings() {
    mkdir -p "$dir/etc"
    { shared_settings; echo; cat; cat "$dir/etc/$1.extra" 2>/dev/null || true; } >"$dir/etc/$1.toml"
}

spawn_daemon() {
    # Only the test builds of the daemons read this variable.
    spawn "$1" env POOLSHIFT_FAILPOINTS="$dir/failpoints/$1" "$programs/$2" --config "$dir/etc/$1.toml"
}

start_coordinator() {
    write_settings "$1" <<CONF
[coordinator]
name = "$1"
listen = "127.0.0.1:$(port "$1")"
journal_pool = "poolshift"
CONF
    spawn_daemon "$1" poolshift-coordinator
    await "$1" api "$1" /v1/leader
}

start_agent() {
    local host=${1#agent-}
    write_settings "$1" <<CONF
[agent]
name = "$1"
listen = "127.0.0.1:$(port "$1")"
libvirt_uri = "$(host_uri "$host")"
state_dir = "$dir/$1"
hooks_dir = "$dir/host-$host/etc/hooks"
CONF
    spawn_daemon "$1" poolshift-agent
    await "$1" api "$1" /v1/status
}

all_online() {
    "$root/build/bin/poolshift" --config "$dir/etc/poolshift.toml" fleet status --format json |
        jq -e '[.members[] | select(.online)] | length >= 5'
}

start_fleet() {
    local name
    write_settings poolshift </dev/null
    for name in coordinator-{1,2,3}; do start_coordinator "$name"; done
    for name in agent-{a,b}; do start_agent "$name"; done
    await coordinator-1 all_online
}
