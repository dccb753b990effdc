# shellcheck shell=bash disable=SC2154
# The Debian packages that each kind of work needs.

# 12, 13 or testing, and nothing on any other system. Testing and unstable have no number.
# shellcheck source=/dev/null
debian=$(. /etc/os-release && [[ $ID-${VERSION_ID:-} =~ ^debian-(12|13|)$ ]] && echo "${VERSION_ID:-testing}") || true
clang=19
[ "$debian" != 12 ] || clang=16

packages_of() {
    case $1 in
    build)
        "$root/lib/packaging/build-packages" ;;
    lab)
        echo ceph-mon ceph-osd ceph-mgr ceph-common libvirt-daemon-system libvirt-clients \
            libvirt-daemon-driver-storage-rbd \
            qemu-system-x86 qemu-block-extra qemu-utils busybox-static cpio curl jq iproute2 \
            e2fsprogs libarchive-tools procps xz-utils python3-rados python3-rbd python3-libvirt \
            "libtcmalloc-minimal4$([ "$debian" = 12 ] || echo t64)" ;;
    network)
        echo vde-switch vde-wirefilter ;;
    bench)
        echo python3-matplotlib ;;
    test)
        # One formatter on both systems, since its releases disagree.
        echo git clang-format-19 "clang-tidy-$clang" shellcheck flake8 mypy python3-pytest \
            python3-jsonschema python3-yaml python3-cryptography python3-osc-lib \
            prometheus systemd tmux openssl ;;
    fuzz)
        echo "clang-$clang" "libclang-rt-$clang-dev" ;;
    containers)
        echo debootstrap systemd-container podman crun ;;
    modular)
        echo meson xsltproc libxml2-utils python3-docutils gettext rpcsvc-proto libtirpc-dev \
            libglib2.0-dev libgnutls28-dev libxml2-dev libyajl-dev libjson-c-dev ;;
    openstack)
        echo python3-{keystone,placement,neutron,cinder,nova,glance,barbican,openstackclient} \
            rabbitmq-server mariadb-{server,client}-core python3-pymysql syslinux mtools dosfstools ;;
    esac
}

name_packages() {
    echo "This is not Debian 12, 13 or testing, so nothing is installed for you. Install your system's"
    echo "equivalents of these Debian 13 packages, and run this again with LAB_INSTALL=no:"
    for kind; do packages_of "$kind"; done | fmt -w 100 | sed 's/^/  /'
}

# install_packages KIND...: installs what is missing, without starting the packages' services.
install_packages() {
    local kind package missing=() policy=/usr/sbin/policy-rc.d ours=0 status=0
    [ "${LAB_INSTALL:-}" != no ] || return 0
    [ -n "$debian" ] || { name_packages "$@" >&2; return 1; }
    for kind; do
        for package in $(packages_of "$kind"); do
            [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
                missing+=("$package")
        done
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "installing: ${missing[*]}" >&2
    if [ ! -e $policy ]; then
        printf '#!/bin/sh\nexit 101\n' >$policy
        chmod +x $policy
        ours=1
    fi
    apt-get update -qq >&2 &&
        DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
            "${missing[@]}" >&2 || status=$?
    [ $ours = 0 ] || rm $policy
    return $status
}
