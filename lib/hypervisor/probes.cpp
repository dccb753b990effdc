// These functions ask libvirt about itself, for `doctor`, `safe-to-delete` and planning.

#include <fmt/core.h>
#include <libvirt/virterror.h>

#include <span>

#include "lib/hypervisor/connection.hpp"
#include "lib/hypervisor/xml/document.hpp"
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

StoragePoolList ask_storage_pools(const std::string& uri) {
    const auto connection = virt::Connection(uri).get();
    virStoragePoolPtr* listed = nullptr;
    const int count = virConnectListAllStoragePools(connection.get(), &listed,
                                                    VIR_CONNECT_LIST_STORAGE_POOLS_RBD);
    if (count < 0 && virGetLastErrorCode() == VIR_ERR_NO_SUPPORT) return {};
    virt::check(count, "list the storage pools");
    const Handle<virStoragePoolPtr*, free> array(listed);
    const std::span all(listed, std::size_t(count));
    const std::vector<Handle<virStoragePoolPtr, virStoragePoolFree>> pools(all.begin(), all.end());
    StoragePoolList list;
    for (const auto& pool : pools) {
        // An active pool may have been redefined since it was started, so both forms are read.
        for (const unsigned flags : {0U, unsigned(VIR_STORAGE_XML_INACTIVE)}) {
            const auto document = xml::parse(
                virt::take(virStoragePoolGetXMLDesc(pool.get(), flags), "read a storage pool"));
            const auto home = document.child("pool").child("source");
            StoragePool found{virStoragePoolGetName(pool.get()),
                              {home.child_value("name"), xml::read_monitors(home)}};
            if (list.pools.empty() || list.pools.back() != found)
                list.pools.push_back(std::move(found));
        }
    }
    return list;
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
