# shellcheck shell=bash disable=SC2154
# A small, real OpenStack on the lab's Ceph and its two hosts, with its files in $dir/openstack.

cloud=$dir/openstack

# An empty environment keeps proxies out, and without eventlet's resolver no DNS query is sent.
bare=(env -i -C "$cloud" PATH=/usr/sbin:/usr/bin "HOME=$cloud" LANG=C.UTF-8 EVENTLET_NO_GREENDNS=yes)
launch=("${bare[@]}" "$root/integration/lab.d/openstack-service")

# offer_service NAME COMMAND...: so that `lab start NAME` can run it.
offer_service() { printf '%q ' exec "${@:2}" >"$cloud/commands/$1"; }

define_service() {
    offer_service "$@"
    start_service "$1"
}

# A program with its project's settings. A project's bare name stands for its WSGI application.
offer_program() {
    local program=$1
    [[ $1 = *-* ]] || program=$1-wsgi
    offer_service "$1" "$in_debian" "$(system_of "${1%%-*}")" "${bare[@]}" "LAB_PORT=$(port "$1")" "${launch[-1]}" "$program" \
        --config-file "$cloud/etc/${1%%-*}.conf"
}

define_program() {
    offer_program "$1"
    start_service "$1"
}

start_service() { spawn "$1" bash "$cloud/commands/$1"; }

quietly() { "$@" >>"$dir/log/setup.log" 2>&1 || die "OpenStack's setup failed; see $dir/log/setup.log"; }

start_database_and_queue() {
    local options=(--no-defaults --user=root "--datadir=$cloud/mariadb" --skip-name-resolve
        --innodb-file-per-table=0 --innodb-flush-log-at-trx-commit=2 --innodb-log-file-size=16M --debug-no-sync)
    if [ ! -f "$cloud/ready" ]; then
        kill_process mariadb
        rm -rf "$cloud/mariadb"
        quietly "${bare[@]}" mariadb-install-db "${options[@]}" --skip-test-db --auth-root-authentication-method=socket
    fi
    {
        echo "grant all on *.* to lab@'127.0.0.1' identified by '$password';"
        printf 'create database if not exists %s character set utf8;\n' \
            keystone placement neutron cinder nova_api nova nova_cell0 glance
    } >"$cloud/etc/mariadb.sql"
    define_service mariadb "${bare[@]}" mariadbd "${options[@]}" "--init-file=$cloud/etc/mariadb.sql" \
        --bind-address=127.0.0.1 "--port=$(port mariadb)" "--socket=$cloud/mariadb.sock" --max-connections=300
    # Erlang would otherwise start an epmd of its own, on every address.
    define_service epmd epmd -address 127.0.0.1 -port "$(port epmd)"
    await epmd listens epmd
    define_service rabbitmq "${bare[@]}" ERL_EPMD_ADDRESS=127.0.0.1 "ERL_EPMD_PORT=$(port epmd)" \
        "ERL_INETRC=$cloud/etc/inetrc" RABBITMQ_NODENAME=lab@localhost "RABBITMQ_DIST_PORT=$(port erlang)" \
        RABBITMQ_CONF_ENV_FILE=/dev/null "RABBITMQ_CONFIG_FILE=$cloud/etc/rabbitmq.conf" \
        "RABBITMQ_MNESIA_BASE=$cloud/rabbitmq" RABBITMQ_LOGS=- "RABBITMQ_LOG_BASE=$dir/log" \
        "RABBITMQ_ENABLED_PLUGINS_FILE=$cloud/etc/rabbitmq.plugins" \
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=-start_epmd false +sbwt none -kernel inet_dist_use_interface {127,0,0,1}" \
        /usr/lib/rabbitmq/bin/rabbitmq-server
    await mariadb mariadb --no-defaults -S "$cloud/mariadb.sock" glance -e 'select 1'
}

manage() { quietly on "${1%%-*}" "${launch[@]}" "$1" --config-file "$cloud/etc/${1%%-*}.conf" "${@:2}"; }

create_schemas() {
    {
        manage keystone-manage db_sync
        manage keystone-manage fernet_setup --keystone-user root --keystone-group root
        manage keystone-manage bootstrap --bootstrap-password "$password" --bootstrap-region-id RegionOne \
            --bootstrap-public-url "$(http_of keystone)/v3"
        manage neutron-db-manage upgrade heads
        manage glance-manage db sync
    } &
    manage cinder-manage db sync
    manage nova-manage api_db sync
    manage nova-manage cell_v2 map_cell0
    manage nova-manage cell_v2 create_cell --name cell1
    manage nova-manage db sync
    wait $!
}

# ask URL [JSON]
ask() {
    curl -fsS --noproxy '*' -H "X-Auth-Token: ${token:-}" -H 'Content-Type: application/json' "$1" ${2:+-d "$2"} "${@:3}"
}

log_in() {
    token=$(ask "$(http_of keystone)/v3/auth/tokens" "$(jq -n --arg password "$password" '
        {name: "admin", domain: {id: "default"}} as $admin | {auth: {scope: {project: $admin},
         identity: {methods: ["password"], password: {user: ($admin + {password: $password})}}}}')" \
        -o /dev/null -w '%header{x-subject-token}')
}

register() {
    local id
    id=$(ask "$(http_of keystone)/v3/services" "{\"service\": {\"type\": \"$1\", \"name\": \"$1\"}}" | jq .service.id)
    quietly ask "$(http_of keystone)/v3/endpoints" \
        "{\"endpoint\": {\"service_id\": $id, \"interface\": \"public\", \"region_id\": \"RegionOne\", \"url\": \"$2\"}}"
}

# From 2026.1 on, Nova adds a snapshot to Glance by an API that needs this role. Zed has no such role.
grant_service_role() {
    local keystone role
    keystone=$(http_of keystone)/v3
    for role in $(ask "$keystone/roles?name=service" | jq -r '.roles[].id'); do
        quietly ask "$keystone/projects/$(ask "$keystone/projects?name=admin" | jq -r '.projects[0].id')/users/$(
            ask "$keystone/users?name=admin" | jq -r '.users[0].id')/roles/$role" "" -X PUT
    done
}

backends_run() {
    ask "$(http_of cinder-api)/v3/scheduler-stats/get_pools?detail=True" | jq -e --arg drivers "$1" \
        '[.pools[].capabilities | select(has("poolshift_cluster") == ($drivers == "poolshift"))] | length >= 2'
}

hosts_run() {
    ask "$(http_of placement)/allocation_candidates?resources=VCPU:1" "" -H 'OpenStack-API-Version: placement 1.10' |
        jq -e '.provider_summaries | length == 2'
}

compute_started() { [ "$(grep -c 'Starting compute node' "$dir/log/nova-compute-$1.log")" -gt "$2" ]; }

create_types_and_flavours() {
    local name
    manage nova-manage cell_v2 discover_hosts
    for name in fast slow; do
        quietly ask "$(http_of cinder-api)/v3/types" \
            "{\"volume_type\": {\"name\": \"$name\", \"extra_specs\": {\"volume_backend_name\": \"$name\"}}}"
    done
    for name in 0 1; do
        quietly ask "$(http_of nova-api)/v2.1/flavors" "{\"flavor\": {\"id\": \"ephemeral-$name\", \"name\": \"ephemeral-$name\",
            \"ram\": 160, \"vcpus\": 1, \"disk\": $name, \"OS-FLV-EXT-DATA:ephemeral\": $name}}"
    done
}

# start_openstack stock|poolshift: also restarts the services whose drivers or settings changed.
start_openstack() {
    local name
    install_packages openstack
    # Debian testing has no Glance just now.
    apt-cache show python3-glance 2>/dev/null | grep -q ^Filename || [ "$debian" != testing ] || roots+=" glance=unstable"
    install_in "$(system_of glance)" glance
    mkdir -p "$cloud"/{etc,commands,faults,locks,rabbitmq,glance,nova/{instances,host-{a,b}},{cinder,neutron}/control}
    [ -f "$cloud/password" ] || (umask 077; new_uuid | tr -d '\n-' >"$cloud/password")
    password=$(cat "$cloud/password")
    for name in cinder@lab nova@agent-{a,b}; do
        [ -f "$dir/identities/$name/cert.pem" ] ||
            cli token "$name" --role workflow | cli join - --into "$dir/identities/$name" >/dev/null
    done
    cp -r "$cloud/etc" "$cloud/etc.before"
    configure_openstack "$1"
    for name in cinder-volume:cinder glance-api:glance nova-compute-{a:nova-compute-a,b:nova-compute-b}; do
        cmp -s "$cloud"/etc{,.before}/"${name#*:}.conf" || kill_process "${name%:*}"
    done
    rm -r "$cloud/etc.before"
    start_database_and_queue
    [ -f "$cloud/ready" ] || create_schemas
    for name in keystone placement; do define_program $name; done
    await keystone log_in
    if [ ! -f "$cloud/ready" ]; then
        register placement "$(http_of placement)"
        register network "$(http_of neutron-server)"
        register volumev3 "$(http_of cinder-api)/v3"
        register compute "$(http_of nova-api)/v2.1"
        register image "$(http_of glance-api)"
        register key-manager "$(http_of barbican)"
        grant_service_role
        for name in images backups; do
            quietly ceph_in ceph osd pool create $name 4
            quietly rbd -c "$dir/ceph/ceph.conf" pool init $name
        done
    fi
    for name in placement rabbitmq; do await $name listens $name; done
    for name in nova-{conductor,scheduler,api} neutron-server cinder-{scheduler,api} glance-api; do
        define_program "$name"
    done
    local volume=("${launch[@]}" cinder-volume "--config-file=$cloud/etc/"{cinder.conf,cinder-volume.extra})
    define_service cinder-volume "${volume[@]}"
    offer_service cinder-volume-2 "${volume[@]}" --config-file "$cloud/etc/cinder-volume-2.conf"
    # It looks for the key in /etc/ceph, whatever its settings say.
    cp "$dir/ceph/cinder.keyring" "$cloud/etc/ceph.client.cinder.keyring"
    # shellcheck disable=SC2016
    offer_service cinder-backup unshare --mount sh -ec 'mount --bind "$0" /etc/ceph; exec "$@"' "$cloud/etc" \
        "${launch[@]}" cinder-backup --config-file "$cloud/etc/cinder.conf"
    offer_program barbican
    declare -A before
    for name in a b; do
        touch "$dir/log/nova-compute-$name.log"
        before[$name]=$(grep -c 'Starting compute node' "$dir/log/nova-compute-$name.log" || true)
        ! is_running "nova-compute-$name" || before[$name]=-1
        define_service "nova-compute-$name" "${launch[@]}" nova-compute --config-file "$cloud/etc/nova-compute-$name.conf"
    done
    for name in neutron-server {cinder,nova,glance}-api; do await "$name" listens "$name"; done
    await cinder-volume backends_run "$1"
    for name in a b; do await "nova-compute-$name" compute_started $name "${before[$name]}"; done
    await nova-compute-a hosts_run
    [ -f "$cloud/ready" ] || create_types_and_flavours
    touch "$cloud/ready"
    echo "$cloud/etc/openrc"
}
