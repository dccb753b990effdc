# shellcheck shell=bash disable=SC2154
# The configuration of the lab's OpenStack, in $cloud/etc. One admin is every service's user.

http_of() { echo "http://127.0.0.1:$(port "$1")"; }

database() { printf '[%s]\nconnection = mysql+pymysql://lab:%s@127.0.0.1:%s/%s\n' "$1" "$password" "$(port mariadb)" "$2"; }

login() {
    printf '[%s]\n' "$1"
    printf '%s\n' "${@:2}" auth_type=password "auth_url=$(http_of keystone)/v3" username=admin \
        "password=$password" project_name=admin user_domain_id=default project_domain_id=default
}

# No cache, so that a revoked token is refused at once, as an expired one would be.
token_check() {
    login keystone_authtoken "www_authenticate_uri=$(http_of keystone)/v3" interface=public \
        service_token_roles=admin service_token_roles_required=true token_cache_time=1
}

# service_defaults PROJECT HOST, which ends inside [DEFAULT].
service_defaults() {
    local workflow=cinder@lab
    [[ $1 != nova || $2 = control ]] || workflow=nova@agent-${2##*-}
    cat <<CONF
[oslo_concurrency]
lock_path = $cloud/locks/$2
[privsep_osbrick]
helper_command = privsep-helper --config-file $cloud/etc/$1.conf
[nova_sys_admin]
helper_command = privsep-helper --config-file $cloud/etc/$1.conf
[poolshift]
coordinators = $(url_of coordinator-1),$(url_of coordinator-2),$(url_of coordinator-3)
identity = $dir/identities/$workflow
max_pause_ms = 60000
reconcile_interval = 1
lost_after = 10
ephemeral_pools = volumes
[key_manager]
backend = barbican
[barbican]
barbican_endpoint = $(http_of barbican)
auth_endpoint = $(http_of keystone)/v3
[DEFAULT]
host = $2
my_ip = 127.0.0.1
state_path = $cloud/$1/$2
transport_url = rabbit://lab:$password@127.0.0.1:$(port rabbitmq)/
api_paste_config = $cloud/etc/$1-paste.ini
CONF
}

# pipeline APPLICATION FILTER...: each is MODULE:FACTORY. The token check comes before the last filter.
pipeline() {
    local filters=("${@:2:$#-2}" keystonemiddleware.auth_token:filter_factory "${@: -1}") index
    for index in "${!filters[@]}"; do
        printf '[filter:f%s]\npaste.filter_factory = %s\n' "$index" "${filters[index]}"
    done
    printf '[app:app]\npaste.app_factory = %s\n[pipeline:api]\npipeline = ' "$1"
    printf 'f%s ' "${!filters[@]}"
    echo "${after_filters:-} app"
}

configure_identity() {
    cat >keystone.conf <<CONF
$(database database keystone)
[cache]
enabled = true
backend = dogpile.cache.memory
[identity]
password_hash_rounds = 4
[token]
expiration = 86400
[fernet_tokens]
key_repository = $cloud/fernet
[fernet_receipts]
key_repository = $cloud/fernet
[credential]
key_repository = $cloud/fernet
CONF
    { database placement_database placement; echo sync_on_startup=true; token_check; } >placement.conf
    cat >openrc <<CONF
export OS_AUTH_URL=$(http_of keystone)/v3 OS_USERNAME=admin OS_PASSWORD=$password OS_PROJECT_NAME=admin
export OS_USER_DOMAIN_ID=default OS_PROJECT_DOMAIN_ID=default no_proxy=127.0.0.1
CONF
}

# It has no network. Nova asks it for ports all the same.
configure_neutron() {
    cat >neutron.conf <<CONF
$(database database neutron)
$(token_check)
$(service_defaults neutron control)
bind_host = 127.0.0.1
bind_port = $(port neutron-server)
core_plugin = ml2
api_workers = 1
rpc_workers = 0
rpc_state_report_workers = 0
notify_nova_on_port_status_changes = false
notify_nova_on_port_data_changes = false
CONF
    cat >neutron-paste.ini <<CONF
$(after_filters=extensions pipeline neutron.api.v2.router:APIRouter.factory \
        oslo_middleware:{RequestId,CatchErrors}.factory neutron.auth:NeutronKeystoneContext.factory)
[filter:extensions]
paste.filter_factory = neutron.api.extensions:plugin_aware_extension_middleware_factory
[app:versions]
paste.app_factory = neutron.pecan_wsgi.app:versions_factory
[composite:neutron]
use = egg:Paste#urlmap
/: versions
/v2.0: api
CONF
}

configure_cinder() {
    local backend driver=cinder.volume.drivers.rbd.RBDDriver manager=cinder.volume.manager.VolumeManager
    if [ "$1" = poolshift ]; then
        driver=poolshift_openstack.cinder_driver.PoolshiftDriver
        manager=poolshift_openstack.cinder_manager.PoolshiftManager
    fi
    printf '[global]\nmon host = %s\nkeyring = %s\nlog file = /dev/null\n' \
        "$(ceph-conf -c "$dir/ceph/ceph.conf" --lookup mon_host)" "$dir/ceph/cinder.keyring" >ceph.conf
    cat >cinder.conf <<CONF
$(database database cinder)
$(token_check)
$(login nova interface=public)
$(login service_user send_service_user_token=true)
$(service_defaults cinder control)
osapi_volume_listen = 127.0.0.1
osapi_volume_listen_port = $(port cinder-api)
osapi_volume_workers = 1
enabled_backends = fast,slow
quota_volumes = -1
quota_snapshots = -1
volume_manager = $manager
glance_api_servers = $(http_of glance-api)
backup_driver = cinder.backup.drivers.ceph.CephBackupDriver
backup_ceph_conf = $cloud/etc/ceph.conf
backup_ceph_user = cinder
CONF
    touch cinder-volume.extra
    printf '%s\n' '[DEFAULT]' 'host = twin' >cinder-volume-2.conf
    # The last is for a test to enable.
    for backend in fast=volumes slow=volumes.hdd other=retiring; do
        printf '[%s]\n' "${backend%=*}"
        printf '%s\n' "volume_backend_name=${backend%=*}" "volume_driver=$driver" "rbd_pool=${backend#*=}" \
            "rbd_ceph_conf=$cloud/etc/ceph.conf" rbd_user=cinder "rbd_secret_uuid=$secret_uuid"
    done >>cinder.conf
    cat >cinder-paste.ini <<CONF
$(pipeline cinder.api.v3.router:APIRouter.factory \
        cinder.api.middleware.{request_id:RequestId,fault:FaultWrapper,auth:CinderKeystoneContext}.factory)
[app:versions]
paste.app_factory = cinder.api.versions:Versions.factory
[composite:osapi_volume]
use = call:cinder.api:root_app_factory
/: versions
/v3: api
CONF
}

nova_settings() {
    local section
    token_check
    login service_user send_service_user_token=true
    for section in placement neutron cinder; do login $section; done
    cat <<CONF
[glance]
api_servers = $(http_of glance-api)
[conductor]
workers = 1
[scheduler]
workers = 1
[vnc]
enabled = false
[image_cache]
manager_interval = -1
[notifications]
notification_format = unversioned
[workarounds]
skip_cpu_compare_on_dest = true
$(service_defaults nova "$1")
instances_path = $cloud/nova/instances
shelved_offload_time = -1
instance_name_template = server-%08x
running_deleted_instance_action = noop
shutdown_timeout = 0
default_ephemeral_format = vfat
CONF
}

configure_nova() {
    local hosts driver=libvirt.LibvirtDriver
    [ "$1" = stock ] || driver=poolshift.PoolshiftDriver
    cat >nova.conf <<CONF
$(database api_database nova_api)
$(database database nova)
$(nova_settings control)
enabled_apis = osapi_compute
osapi_compute_listen = 127.0.0.1
osapi_compute_listen_port = $(port nova-api)
osapi_compute_workers = 1
CONF
    for hosts in a:b b:a; do
        cat - "nova-compute-${hosts%:*}.extra" >"nova-compute-${hosts%:*}.conf" 2>/dev/null <<CONF || true
$(nova_settings "host-${hosts%:*}")
compute_driver = $driver
[libvirt]
connection_uri = $(host_uri "${hosts%:*}")
live_migration_uri = $(host_uri "${hosts#*:}")%.0s
# Through libvirtd, since QEMU would listen on every address.
live_migration_tunnelled = true
virt_type = qemu
cpu_mode = none
images_type = rbd
images_rbd_pool = volumes.hdd
images_rbd_ceph_conf = $cloud/etc/ceph.conf
rbd_user = cinder
rbd_secret_uuid = $secret_uuid
CONF
    done
    cat >nova-paste.ini <<CONF
$(pipeline nova.api.openstack.compute:APIRouterV21.factory \
        nova.api.{compute_req_id:ComputeReqIdMiddleware,openstack:FaultWrapper,auth:NovaKeystoneContext}.factory)
[app:versions]
paste.app_factory = nova.api.openstack.compute.versions:Versions.factory
[app:version]
paste.app_factory = nova.api.openstack.compute.versions:VersionsV2.factory
[composite:osapi_compute]
use = call:nova.api.openstack.urlmap:urlmap_factory
/: versions
/v2.1: version
/v2.1/+: api
CONF
}

configure_glance() {
    touch glance-api.extra
    cat - glance-api.extra >glance.conf <<CONF
$(database database glance)
$(token_check)
[DEFAULT]
bind_host = 127.0.0.1
bind_port = $(port glance-api)
workers = 1
enabled_backends = rbd:rbd
show_image_direct_url = true
show_multiple_locations = true
[paste_deploy]
config_file = $cloud/etc/glance-api-paste.ini
[glance_store]
default_backend = rbd
[rbd]
rbd_store_user = cinder
rbd_store_ceph_conf = $cloud/etc/ceph.conf
[os_glance_staging_store]
filesystem_store_datadir = $cloud/glance
[os_glance_tasks_store]
filesystem_store_datadir = $cloud/glance
CONF
    # Its WSGI application reads only these names.
    ln -sf glance.conf glance-api.conf
    cat >glance-api-paste.ini <<CONF
$(pipeline glance.api.v2.router:API.factory glance.api.middleware.context:ContextMiddleware.factory)
[filter:versions]
paste.filter_factory = glance.api.middleware.version_negotiation:VersionNegotiationFilter.factory
[pipeline:glance-api]
pipeline = versions root
[composite:root]
use = egg:Paste#urlmap
/v2: api
CONF
}

configure_barbican() {
    cat >barbican.conf <<CONF
[database]
connection = sqlite:///$cloud/barbican.sqlite
$(token_check)
[DEFAULT]
sql_connection = sqlite:///$cloud/barbican.sqlite
db_auto_create = true
host_href = $(http_of barbican)
[simple_crypto_plugin]
kek = $(printf %s "$password" | base64)
CONF
    # Its plug-ins read only the files that they find by themselves, as in the home folder.
    ln -sf etc/barbican.conf ../barbican.conf
    cat >barbican-api-paste.ini <<CONF
$(pipeline barbican.api.app:create_main_app barbican.api.middleware.{microversion:MicroversionMiddleware,context:ContextMiddleware}.factory)
[app:versions]
paste.app_factory = barbican.api.app:create_version_app
[composite:main]
use = egg:Paste#urlmap
/: versions
/v1: api
CONF
}

# configure_openstack stock|poolshift
configure_openstack() (
    cd "$cloud/etc" || exit
    configure_identity
    configure_neutron
    configure_glance
    configure_barbican
    configure_cinder "$1"
    configure_nova "$1"
    printf '%s\n' "listeners.tcp.1 = 127.0.0.1:$(port rabbitmq)" \
        "distribution.listener.interface = 127.0.0.1" "default_user = lab" \
        "default_pass = $password" >rabbitmq.conf
    echo '[].' >rabbitmq.plugins
    echo '{lookup, [file]}.' >inetrc
)
