#include "coordinator/cli/direct/audit.hpp"

#include <future>
#include <thread>

#include "coordinator/cli/direct/journal.hpp"
#include "poolshift/ceph/ceph.hpp"
#include "poolshift/hypervisor/libvirt.hpp"
#include "poolshift/model/storage/storage.hpp"
#include "poolshift/support/parallel.hpp"

namespace poolshift::cli {
namespace {

constexpr std::chrono::seconds host_timeout{30};
constexpr std::size_t concurrent_hosts = 64;

/// libvirt's calls have no time limit, so a thread that hangs in one is left behind.
HostReport ask(const std::string& uri, const std::shared_ptr<DiskDefinitions>& hypervisor) {
    std::packaged_task<std::vector<Domain>()> task([hypervisor] { return hypervisor->domains(); });
    auto answer = task.get_future();
    std::thread(std::move(task)).detach();
    if (answer.wait_for(host_timeout) != std::future_status::ready)
        return {uri, Problem{code::unreachable, "libvirt did not answer in 30 s"}};
    try {
        return {.host = uri, .domains = answer.get()};
    } catch (const Error& error) {
        return {uri, error.problem()};
    }
}

}  // namespace

DirectAudit::DirectAudit(const Config& config, const std::vector<std::string>& uris)
    : config_(config), storage_(ceph::open_storage(config.clusters)) {
    for (const auto& uri : uris) hosts_[uri] = open_libvirt(uri);
}

Auditor DirectAudit::auditor() {
    return {*storage_, *this, [this] { return read_journal(); }, real_clock()};
}

std::vector<HostReport> DirectAudit::inventory(const InventoryRequest& /*request*/) {
    const std::vector<std::pair<std::string, std::shared_ptr<DiskDefinitions>>> all(hosts_.begin(),
                                                                                    hosts_.end());
    std::vector<HostReport> reports(all.size());
    for_each_index(all.size(), concurrent_hosts, [&](std::size_t index) {
        reports[index] = ask(all[index].first, all[index].second);
    });
    return reports;
}

void DirectAudit::repoint(const std::string& host, const RepointRequest& request) {
    hosts_.at(host)->repoint(request.domain, request.relocation);
}

/// If the journal's pool does not exist, poolshift has never moved anything here.
JournalContents DirectAudit::read_journal() {
    const auto pool = config_.coordinator.value_or(default_coordinator()).journal_pool;
    if (!store_ && !storage_->exists(pool)) return {};
    if (!store_) store_ = open_journal(config_);
    return stored_contents(*store_);
}

}  // namespace poolshift::cli
