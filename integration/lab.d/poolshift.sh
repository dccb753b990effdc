# shellcheck shell=bash disable=SC2154
# poolshift's own daemons, their configuration and their identities.

url_of() { echo "https://$(address_of "$1"):$(port "$1")"; }

cli() { "$bin/poolshift" "$@" --config "$dir/etc/poolshift.toml"; }

api() {
    local identity=$dir/identities/admin
    curl -fsS --noproxy '*' --max-time 2 --cacert "$identity/ca.pem" --cert "$identity/cert.pem" \
        --key "$identity/key.pem" "$(url_of "$1")$2"
}

leader_url() {
    local name
    for name in coordinator-{1,2,3}; do
        if api "$name" /v1/leader 2>/dev/null | jq -e .leading >/dev/null; then break; fi
    done
    url_of "$name"
}

cluster_settings() {
    printf '\n[clusters.%s]\nconf = "%s"\nuser = "%s"\nkeyring = "%s"\n' \
        "$1" "$dir/$1/ceph.conf" "$2" "$dir/$1/$2.keyring"
    cat "$dir/etc/cluster-$1.extra" 2>/dev/null || true
}

# shared_settings CEPH-USER
shared_settings() {
    printf 'coordinators = ["%s", "%s", "%s"]\nidentity = "%s"\n' \
        "$(url_of coordinator-1)" "$(url_of coordinator-2)" "$(url_of coordinator-3)" \
        "$dir/identities/admin"
    cluster_settings ceph "$1"
    if [ -d "$dir/second" ]; then
        cluster_settings second "$1"
        printf '\n[types.second]\ncluster = "second"\npool = "volumes"\n'
        printf 'user = "cinder"\nsecret_uuid = "%s"\n' "$second_secret_uuid"
    fi
    [ -f "$dir/etc/no-types" ] || printf '\n[types.fast]\npool = "volumes"\n\n[types.slow]\npool = "volumes.hdd"\n'
}

# write_settings NAME CEPH-USER: the shared settings, standard input, then $dir/etc/NAME.extra.
write_settings() {
    mkdir -p "$dir/etc"
    { shared_settings "$2"; echo; cat; cat "$dir/etc/$1.extra" 2>/dev/null || true; } >"$dir/etc/$1.toml"
}

configure_coordinator() {
    write_settings "$1" poolshift <<CONF
[coordinator]
listen = "$(address_of "$1"):$(port "$1")"
status_listen = "$(address_of "$1"):$(port "$1-status")"
state_dir = "$dir/$1"
identity = "$dir/identities/$1"
journal_pool = "$(cat "$dir/etc/journal-pool" 2>/dev/null || echo poolshift)"
CONF
}

# The first release does not know these.
libvirt_settings() {
    printf 'libvirt_status_dir = "%s"\n' "$dir/host-$1/run/qemu"
    grep -qs ^libvirt_restart "$dir/etc/agent-$1.extra" ||
        printf 'libvirt_restart = ["env", "LAB_DIR=%s", "%s", "restart", "libvirtd-%s"]\n' \
            "$dir" "$root/integration/lab" "$1"
}

configure_agent() {
    write_settings "$1" poolshift-agent <<CONF
[agent]
listen = "$(address_of "${1/agent/host}"):$(port "$1")"
libvirt_uri = "$(host_uri "${1#agent-}")"
state_dir = "$dir/$1"
identity = "$dir/identities/$1"
hooks_dir = "$dir/host-${1#agent-}/etc/hooks"
$([ -e "$dir/programs/$1" ] || libvirt_settings "${1#agent-}")
CONF
}

# A member whose identity's folder has been removed joins again.
enrol() {
    [ ! -f "$dir/identities/$1/cert.pem" ] || return 0
    if [ ! -f "$dir/identities/admin/cert.pem" ]; then
        "$bin/poolshift" init --name "$1" --config "$dir/etc/$1.toml"
    else
        cli token "$1" --role "${1%-*}" | "$bin/poolshift" join - --config "$dir/etc/$1.toml"
    fi >>"$dir/log/setup.log"
}

# A link $dir/programs/NAME gives that member another version.
program_of() {
    local folder=$programs
    [ ! -e "$dir/programs/$1" ] || folder=$dir/programs/$1
    echo "$folder/poolshift-${1%-*}"
}

listens() { [ -n "$("${within[@]}" ss -Hltn "sport = :$(port "$1")")" ]; }

start_member() {
    local part=coordinators
    [[ $1 != agent-* ]] || part=${1#agent-}
    "configure_${1%-*}" "$1"
    enrol "$1"
    choose_node "${1/agent/host}"
    # Only the test builds of the daemons read this variable.
    spawn "$1" "${within[@]}" "$in_debian" "$(system_of "$part")" env POOLSHIFT_FAILPOINTS="$dir/failpoints/$1" \
        "$(program_of "$1")" --config "$dir/etc/$1.toml"
    await "$1" listens "$1"
}

# libvirtd looks for hooks as it starts.
deploy_guard() {
    [ ! -f "$dir/host-$1/etc/hooks/qemu.d/poolshift-guard" ] && [ ! -f "$dir/host-$1/undeployed" ] || return 0
    configure_agent "agent-$1"
    on "$1" "$(program_of "agent-$1")" --config "$dir/etc/agent-$1.toml" --deploy 2>>"$dir/log/setup.log"
}

all_online() { cli fleet status --format json | jq -e '[.members[] | select(.online)] | length >= 5'; }

start_fleet() {
    local name
    # The CLI runs as on the first coordinator's host, so `state backup` finds the authority's key.
    printf '[coordinator]\nidentity = "%s"\n' "$dir/identities/coordinator-1" | write_settings poolshift poolshift
    for name in coordinator-{1,2,3} agent-{a,b}; do start_member "$name"; done
    await coordinator-1 all_online
}
