# shellcheck shell=bash disable=SC2154
# libvirt's modular daemons, which Debian does not ship. They are built from the source of the
# installed package, and run with its library and its drivers.

modular_daemons=(virtqemud virtsecretd virtstoraged)

modular_folder() {
    echo "$root/build/libvirt-$(dpkg-query -W -f '${source:Version}' libvirt-daemon)"
}

build_modular_daemons() (
    folder=$(modular_folder)
    [ ! -f "$folder/virtqemud" ] || return 0
    install_packages modular
    say "building libvirt's modular daemons"
    rm -rf "$folder"
    mkdir -p "$folder/work/lists/partial"
    cd "$folder/work" || exit
    # shellcheck disable=SC2016
    apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Origin: Debian' |
        sort -u >sources.list
    apt=(apt-get -qq -o Dir::Etc::SourceParts=- -o "Dir::Etc::SourceList=$PWD/sources.list"
        -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD")
    {
        "${apt[@]}" update
        "${apt[@]}" source "libvirt=${folder##*/libvirt-}"
        meson setup made libvirt-*/ --buildtype=plain --auto-features=disabled -Dsystem=true \
            -Ddriver_{libvirtd,qemu,remote,secrets}=enabled -Dstorage_dir=enabled \
            "-D$([ "$debian" = 12 ] && echo yajl || echo json_c)=enabled"
        ninja -C made "${modular_daemons[@]/#/src/}"
    } >"$folder/build.log" 2>&1
    cp "${modular_daemons[@]/#/made/src/}" "$folder"
    rm -r "$folder/work"
)
