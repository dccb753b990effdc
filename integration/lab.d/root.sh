# shellcheck shell=bash disable=SC2154
# A Debian 13 system in a folder. It shares this machine's network, processes and /var/tmp, and has
# this checkout at the same path, with a build folder of its own.

debian_13=${XDG_CACHE_HOME:-$HOME/.cache}/poolshift-debian-13

make_debian_13() {
    [ ! -f "$debian_13/made" ] || return 0
    # shellcheck disable=SC2016
    debootstrap --variant=minbase trixie "$debian_13" \
        "$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed 1q)" >/dev/null
    touch "$debian_13/made"
}

# in_debian_13 COMMAND...
in_debian_13() {
    mkdir -p "$root"/build{,-debian-13} "$debian_13$root"
    # shellcheck disable=SC2016
    unshare --mount bash -ec '
        system=$1 checkout=$2
        mount --bind "$system" "$system"
        for folder in /dev /proc /sys /var/tmp "$checkout"; do mount --rbind "$folder" "$system$folder"; done
        mount --bind "$checkout/build-debian-13" "$system$checkout/build"
        exec chroot "$system" env -C "$checkout" PATH=/usr/sbin:/usr/bin "${@:3}"' - "$debian_13" "$root" "$@"
}
