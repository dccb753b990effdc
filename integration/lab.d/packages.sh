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
    ceph)
        echo ceph-mon ceph-osd ceph-mgr ceph-common "libtcmalloc-minimal4$([ "$debian" = 12 ] || echo t64)" ;;
    lab)
        packages_of ceph
        echo libvirt-daemon-system libvirt-clients libvirt-daemon-driver-storage-rbd \
            qemu-system-x86 qemu-block-extra qemu-utils busybox-static cpio curl jq iproute2 \
            e2fsprogs libarchive-tools procps xz-utils python3-rados python3-rbd python3-libvirt ;;
    network)
        echo vde-switch vde-wirefilter ;;
    bench)
        echo python3-matplotlib ;;
    lint)
        # One formatter on every system, since its releases disagree.
        echo clang-format-19 "clang-tidy-$clang" shellcheck flake8 mypy ;;
    test)
        echo git python3-{pytest,jsonschema,yaml,cryptography,osc-lib,pip} \
            prometheus systemd tmux openssl libfaketime ;;
    roots)
        echo debootstrap ;;
    fuzz)
        echo "clang-$clang" "libclang-rt-$clang-dev" ;;
    containers)
        echo debootstrap systemd-container podman crun ansible-core ;;
    modular)
        echo meson xsltproc libxml2-utils python3-docutils gettext rpcsvc-proto libtirpc-dev \
            libglib2.0-dev libgnutls28-dev libxml2-dev libyajl-dev libjson-c-dev ;;
    glance)
        echo python3-{glance,pymysql,rados,rbd} ;;
    openstack)
        echo python3-{keystone,placement,neutron,cinder,nova,barbican,openstackclient} \
            rabbitmq-server mariadb-{server,client}-core python3-pymysql syslinux mtools dosfstools ;;
    esac
}

# install_in DEBIAN KIND: as install_packages, in that root of integration/debian.
install_in() {
    [ "$1" = this ] || install_packages roots
    # shellcheck disable=SC2016
    "$root/integration/debian" "$1" bash -ec 'root=$0; . "$root/integration/lab.d/packages.sh"; install_packages "$1"' \
        "$root" "$2"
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
