#include "lib/hypervisor/connection.hpp"

#include <fmt/core.h>
#include <libvirt/virterror.h>

#include <set>

#include "poolshift/hypervisor/disk_xml.hpp"
#include "poolshift/support/parallel.hpp"

namespace poolshift::virt {
namespace {

/// libvirtd serves five requests of one client at a time.
constexpr std::size_t concurrent_calls = 4;

/// Holds what a domain's XML does not say. Listing these in bulk saves three calls a domain.
struct Traits {
    bool persistent = false;
    bool saved = false;
    bool snapshots = false;
};

std::string uuid_of(const DomainHandle& domain) {
    std::array<char, VIR_UUID_STRING_BUFLEN> uuid{};
    check(virDomainGetUUIDString(domain.get(), uuid.data()), "read a domain's UUID");
    return uuid.data();
}

std::string xml_of(const DomainHandle& domain, unsigned flags) {
    // Without SECURE, defining the XML again would drop the domain's VNC password.
    return take(virDomainGetXMLDesc(domain.get(), flags | VIR_DOMAIN_XML_SECURE),
                "read a domain's XML");
}

/// Reads the state of a domain that was active. A domain that has stopped this instant is still
/// reported with the disks that it had open.
void read_state(const DomainHandle& handle, Domain& domain) {
    int state = 0;
    check(virDomainGetState(handle.get(), &state, nullptr, 0), "read a domain's state");
    if (state == VIR_DOMAIN_PMSUSPENDED) domain.extra.asleep = true;
    const bool still = state == VIR_DOMAIN_SHUTOFF || state == VIR_DOMAIN_PAUSED ||
                       state == VIR_DOMAIN_PMSUSPENDED || state == VIR_DOMAIN_CRASHED;
    domain.state = still ? DomainState::paused : DomainState::running;
}

xml::StoragePools pools_of(Connection& connection) {
    return [&connection](const std::string& name) {
        return connection.ask_other_driver([&](virConnectPtr asked) -> std::optional<std::string> {
            const Handle<virStoragePoolPtr, virStoragePoolFree> pool(
                virStoragePoolLookupByName(asked, name.c_str()));
            if (pool) return take(virStoragePoolGetXMLDesc(pool.get(), 0), "read a storage pool");
            const int error = virGetLastErrorCode();
            if (error != VIR_ERR_NO_STORAGE_POOL && error != VIR_ERR_NO_SUPPORT)
                fail("find the storage pool " + name);
            return std::nullopt;
        });
    };
}

void add(Domain& domain, const std::vector<Disk>& disks) {
    domain.disks.insert(domain.disks.end(), disks.begin(), disks.end());
}

std::optional<Domain> describe_domain(const DomainHandle& handle, Traits traits,
                                      const xml::StoragePools& pools) try {
    // One document says both whether the domain runs and what it then has, so the two agree.
    Domain domain = xml::read_domain(live_xml(handle), Definition::live, pools);
    domain.persistent = traits.persistent;
    if (domain.run >= 0) {
        read_state(handle, domain);
        if (traits.persistent) {
            add(domain, xml::read_domain(xml_of(handle, VIR_DOMAIN_XML_INACTIVE),
                                         Definition::persistent, pools)
                            .disks);
        }
    } else {
        for (auto& disk : domain.disks) disk.definition = Definition::persistent;
    }
    if (const auto saved = traits.saved ? saved_xml(handle) : std::nullopt)
        add(domain, xml::read_domain(*saved, Definition::saved, pools).disks);
    if (!traits.snapshots) return domain;
    for (const auto& snapshot : snapshots_of(handle))
        add(domain, xml::read_snapshot(snapshot_xml(snapshot), pools));
    return domain;
} catch (const Error& error) {
    if (error.code() != code::not_found) throw;
    return std::nullopt;
}

std::vector<DomainHandle> list(virConnectPtr connection, unsigned flags) {
    virDomainPtr* listed = nullptr;
    const int count = check(virConnectListAllDomains(connection, &listed, flags), "list domains");
    const Handle<virDomainPtr*, free> array(listed);
    return std::vector<DomainHandle>(listed, listed + count);
}

}  // namespace

void fail(std::string_view action) {
    const auto message = fmt::format("cannot {}: {}", action, virGetLastErrorMessage());
    switch (virGetLastErrorCode()) {
        case VIR_ERR_NO_DOMAIN: throw Error(code::not_found, message);
        case VIR_ERR_SYSTEM_ERROR:
        case VIR_ERR_NO_CONNECT:
        case VIR_ERR_RPC:
        case VIR_ERR_OPERATION_TIMEOUT:
            throw Error(code::unreachable, message, "Check libvirtd and the guest's QEMU.");
        default: throw Error(code::libvirt_error, message, "See libvirtd's log on that host.");
    }
}

int check(int result, std::string_view action) {
    if (result < 0) fail(action);
    return result;
}

std::string take(char* text, std::string_view action) {
    if (text == nullptr) fail(action);
    return Handle<char*, free>(text).get();
}

std::vector<SnapshotHandle> snapshots_of(const DomainHandle& domain) {
    virDomainSnapshotPtr* listed = nullptr;
    const int count =
        check(virDomainListAllSnapshots(domain.get(), &listed, 0), "list a domain's snapshots");
    const Handle<virDomainSnapshotPtr*, free> array(listed);
    return std::vector<SnapshotHandle>(listed, listed + count);
}

std::string snapshot_xml(const SnapshotHandle& snapshot) {
    return take(virDomainSnapshotGetXMLDesc(snapshot.get(), VIR_DOMAIN_SNAPSHOT_XML_SECURE),
                "read a domain's snapshot");
}

std::string live_xml(const DomainHandle& domain) { return xml_of(domain, 0); }

std::optional<std::string> persistent_xml(const DomainHandle& domain) {
    if (check(virDomainIsPersistent(domain.get()), "read a domain's state") == 0)
        return std::nullopt;
    return xml_of(domain, VIR_DOMAIN_XML_INACTIVE);
}

std::optional<std::string> saved_xml(const DomainHandle& domain) {
    if (check(virDomainHasManagedSaveImage(domain.get(), 0), "look for a managed save image") == 0)
        return std::nullopt;
    char* text = virDomainManagedSaveGetXMLDesc(domain.get(), VIR_DOMAIN_SAVE_IMAGE_XML_SECURE);
    // A save that was cut short leaves an image which libvirt counts, and will never restore.
    if (text == nullptr && virGetLastErrorCode() == VIR_ERR_OPERATION_FAILED) return std::nullopt;
    return take(text, "read a managed save image");
}

Connection::Connection(std::string uri) : uri_(std::move(uri)) {
    static std::once_flag once;
    std::call_once(once, [] {
        virInitialize();
        virSetErrorFunc(nullptr, [](void* /*data*/, virErrorPtr /*error*/) {});
    });
}

std::shared_ptr<virConnect> Connection::get() {
    std::unique_lock lock(mutex_);
    auto present = connection_;
    lock.unlock();
    unsigned long version = 0;
    if (present && virConnectGetLibVersion(present.get(), &version) == 0) return present;
    auto* opened = virConnectOpen(uri_.c_str());
    if (opened == nullptr) fail("connect to " + uri_);
    ++times_opened_;
    lock.lock();
    return connection_ = {opened, virConnectClose};
}

std::optional<std::string> Connection::ask_other_driver(const Question& question) {
    auto present = get();
    try {
        return question(present.get());
    } catch (const Error& error) {
        if (error.code() != code::libvirt_error && error.code() != code::unreachable) throw;
        const std::scoped_lock lock(mutex_);
        if (connection_ == present) connection_.reset();
    }
    return question(get().get());
}

DomainHandle Connection::find(const std::string& uuid) {
    const auto connection = get();
    DomainHandle domain(virDomainLookupByUUIDString(connection.get(), uuid.c_str()));
    if (!domain && virGetLastErrorCode() != VIR_ERR_NO_DOMAIN) fail("find the domain " + uuid);
    return domain;
}

DomainHandle Connection::require(const std::string& uuid) {
    auto domain = find(uuid);
    if (!domain) throw Error(code::not_found, fmt::format("the domain {} is gone", uuid));
    return domain;
}

std::vector<Domain> Connection::describe_all() {
    const auto connection = get();
    const auto uuids = [&](unsigned flags) {
        std::set<std::string> found;
        for (const auto& domain : list(connection.get(), flags)) found.insert(uuid_of(domain));
        return found;
    };
    const auto handles = list(connection.get(), 0);
    const auto transient = uuids(VIR_CONNECT_LIST_DOMAINS_TRANSIENT);
    const auto saved = uuids(VIR_CONNECT_LIST_DOMAINS_MANAGEDSAVE);
    const auto snapshots = uuids(VIR_CONNECT_LIST_DOMAINS_HAS_SNAPSHOT);
    std::vector<Domain> domains(handles.size());
    for_each_index(handles.size(), concurrent_calls, [&](std::size_t index) {
        const auto uuid = uuid_of(handles[index]);
        const Traits traits{!transient.contains(uuid), saved.contains(uuid),
                            snapshots.contains(uuid)};
        domains[index] =
            describe_domain(handles[index], traits, pools_of(*this)).value_or(Domain{});
    });
    std::erase_if(domains, [](const Domain& domain) { return domain.disks.empty(); });
    return domains;
}

std::optional<Domain> Connection::describe(const std::string& uuid) {
    const auto handle = find(uuid);
    if (!handle) return std::nullopt;
    const bool persistent = check(virDomainIsPersistent(handle.get()), "read a domain's state") > 0;
    return describe_domain(handle, {.persistent = persistent, .saved = true}, pools_of(*this));
}

}  // namespace poolshift::virt
