#pragma once

#include <libvirt/libvirt.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "poolshift/model/attachment.hpp"
#include "poolshift/support/handle.hpp"

namespace poolshift::virt {

using DomainHandle = Handle<virDomainPtr, virDomainFree>;

/// Throws this thread's last libvirt error. `action` completes "cannot ...".
[[noreturn]] void fail(std::string_view action);
int check(int result, std::string_view action);
/// Takes over a string that libvirt allocated, or throws if there is none.
std::string take(char* text, std::string_view action);

using SnapshotHandle = Handle<virDomainSnapshotPtr, virDomainSnapshotFree>;
std::vector<SnapshotHandle> snapshots_of(const DomainHandle& domain);
std::string snapshot_xml(const SnapshotHandle& snapshot);

std::string live_xml(const DomainHandle& domain);
/// Returns nothing for a transient domain.
std::optional<std::string> persistent_xml(const DomainHandle& domain);
std::optional<std::string> saved_xml(const DomainHandle& domain);

/// Holds a connection to libvirtd, and connects again when it has died.
class Connection {
public:
    explicit Connection(std::string uri);

    std::shared_ptr<virConnect> get();
    std::uint64_t times_opened() const { return times_opened_; }
    using Question = std::function<std::optional<std::string>(virConnectPtr)>;
    /// Asks about a secret or a storage pool. virtqemud passes such calls on to other daemons, and
    /// reaches a daemon that has restarted only for a new connection.
    std::optional<std::string> ask_other_driver(const Question& question);
    /// Returns an empty handle if there is no such domain.
    DomainHandle find(const std::string& uuid);
    DomainHandle require(const std::string& uuid);

    std::vector<Domain> describe_all();
    std::optional<Domain> describe(const std::string& uuid);

private:
    std::string uri_;
    std::atomic<std::uint64_t> times_opened_ = 0;
    std::mutex mutex_;
    std::shared_ptr<virConnect> connection_;
};

}  // namespace poolshift::virt
