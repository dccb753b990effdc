# shellcheck shell=bash disable=SC2154
# The lab's guest: Debian's cloud kernel and an initrd that runs guest/writer.c or guest/files.c.

guest_files=$root/build/guest

kernel_field() { od --address-radix=n --format="u$2" --skip-bytes="$1" --read-bytes="$2" vmlinuz; }

# Under emulation, a kernel that unpacks itself takes a fifth longer to boot. The fields are those
# of Linux's boot protocol, and the payload's last four bytes are its size.
unpack_kernel() {
    dd if=vmlinuz status=none bs=1M iflag=skip_bytes,count_bytes count=$(($(kernel_field 0x24c 4) - 4)) \
        skip=$((($(kernel_field 0x1f1 1) + 1) * 512 + $(kernel_field 0x248 4))) | bsdcat
}

build_guest() (
    local source=$root/integration/lab.d/guest module program package
    local modules="virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci
        virtio_blk scsi_common scsi_mod virtio_scsi sd_mod"
    mkdir -p "$guest_files"
    cd "$guest_files" || exit
    [ ! -f initrd ] || [ ! -f vmlinux ] || [ -n "$(find "$source" -type f -newer initrd)" ] || exit 0
    if [ ! -f vmlinuz ]; then
        # Unpacked, not installed: the machine's own kernel stays as it is.
        apt-get update -qq
        # From Debian 14 on, the kernel and its modules are in packages of their own.
        apt-cache depends --recurse --important linux-image-cloud-amd64 |
            grep -E '^linux-(image|binary|modules)-[0-9]' | xargs apt-get download -qq 2>&1
        for package in linux-*.deb; do dpkg -x "$package" kernel; done
        mkdir -p root/{bin,dev,proc,modules}
        for module in $modules; do
            find kernel -name "$module.ko.xz" -exec unxz {} +
            find kernel -name "$module.ko" -exec cp {} root/modules/ \; -printf '%f\n'
        done >root/modules/order
        # Without their type information, they load much faster.
        find root/modules -name '*.ko' -exec objcopy --remove-section .BTF {} \;
        find kernel -type f -name 'vmlinuz*' ! -name '*.unsigned' -exec cp {} vmlinuz \;
        rm -rf kernel linux-*.deb
    fi
    unpack_kernel >vmlinux
    cp /bin/busybox root/bin/
    install "$source/init" root/init
    for program in writer files; do
        gcc -O2 -Wall -Wextra -Werror -static -o "root/bin/$program" "$source/$program.c" -lz
    done
    (cd root && find . | cpio --quiet -o -H newc) >initrd.new
    mv initrd.new initrd
) >&2

xml_text() { sed "s/&/\&amp;/g; s/</\&lt;/g; s/'/\&apos;/g" <<<"$1"; }

guest_disks() {
    local image letters=abcdefgh index=0
    for image; do
        cat <<XML
    <disk type='network' device='disk'>
      <driver name='qemu' type='raw' cache='writeback' discard='unmap'/>
      <auth username='cinder'><secret type='ceph' uuid='$secret_uuid'/></auth>
      <source protocol='rbd' name='$(xml_text "$image")'>
        <host name='$(address_of ceph)' port='$(port ceph-v1)'/>
      </source>
      <target dev='vd${letters:index:1}' bus='virtio'/>
    </disk>
XML
        index=$((index + 1))
    done
}

boot_guest() {
    local image name=$1 host=${LAB_GUEST_HOST:-a} log=$dir/guests/$1.log
    shift
    [[ $name =~ ^[A-Za-z0-9._-]+$ ]] || die "a guest's name takes letters, digits and ._-"
    [ $# -le 8 ] || die "a guest takes at most 8 images"
    for image; do
        [ "$(rbd -c "$dir/ceph/ceph.conf" info --format json -- "$image" | jq .size)" -ge $((64 << 20)) ] ||
            die "the guest writes to the first 64 MiB of each disk, so '$image' must exist and be that large"
    done
    virsh_on "$host" define /dev/stdin >/dev/null <<XML
<domain type='qemu'>
  <name>$name</name>
  <memory unit='MiB'>128</memory>
  <os>
    <type arch='x86_64' machine='pc'>hvm</type>
    <kernel>$(xml_text "$guest_files")/vmlinux</kernel>
    <initrd>$(xml_text "$guest_files")/initrd</initrd>
    <cmdline>console=ttyS0 quiet</cmdline>
  </os>
  <features><acpi/></features>
  <devices>
$(guest_disks "$@")
    <serial type='file'><source path='$log' append='on'/></serial>
    <controller type='usb' model='none'/>
    <memballoon model='none'/>
  </devices>
</domain>
XML
    : >"$log"
    virsh_on "$host" start "$name" >/dev/null
    await "libvirtd-$host" grep -q ^ACK "$log"
    echo "$log"
}
