// What `doctor` and planning ask of libvirt itself.

#include <fmt/core.h>
#include <libvirt/virterror.h>

#include "connection.hpp"
#include "poolshift/hypervisor/libvirt.hpp"

namespace poolshift {

HostStack ask_libvirt_releases(const std::string& uri) {
    const auto connection = virt::Connection(uri).get();
    unsigned long libvirt = 0;
    unsigned long qemu = 0;
    virt::check(virConnectGetLibVersion(connection.get(), &libvirt), "ask libvirt's version");
    virt::check(virConnectGetVersion(connection.get(), &qemu), "ask QEMU's version");
    return {libvirt, qemu};
}

std::string failure_to_start(const std::string& uri, const std::string& name) {
    const auto connection = virt::Connection(uri).get();
    const auto xml = fmt::format(
        "<domain type='qemu'><name>{}</name><memory unit='MiB'>16</memory><os><type>hvm</type>"
        "<kernel>/nonexistent</kernel></os></domain>",
        name);
    const virt::DomainHandle started(virDomainCreateXML(
        connection.get(), xml.c_str(), VIR_DOMAIN_START_PAUSED | VIR_DOMAIN_START_AUTODESTROY));
    return started ? "it started" : virGetLastErrorMessage();
}

}  // namespace poolshift
