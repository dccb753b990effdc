#include "coordinator/server/host_watch.hpp"

#include "coordinator/fleet/returns.hpp"
#include "poolshift/model/storage/storage.hpp"
#include "poolshift/support/log.hpp"
#include "poolshift/support/parallel.hpp"

namespace poolshift {

void watch_hosts(Presence presence, Journal& journal, Members& members, const CephAccess& ceph) {
    constexpr std::size_t concurrent_hosts = 32;
    const auto due = members.due_for_inventory(presence);
    for_each_index(due.size(), concurrent_hosts, [&](std::size_t index) {
        // The missed moves are read first, so that the inventory is newer than each of them.
        const auto missed = journal.hosts.missed_by(due[index].name);
        const auto report = members.ask(due[index], {});
        if (report.failure || missed.empty()) return;
        try {
            learn_missed_moves(report, missed, {journal, members, *ceph.connect(), real_clock()});
        } catch (const Error& error) {
            log::warning(report.host.c_str(),
                         std::string("it cannot learn of its missed moves yet: ") + error.what());
        }
    });
    // A proof may record a missed move for a host just as the host is removed.
    for (const auto& [host, count] : journal.hosts.count_missed()) {
        if (!journal.fleet.member(host)) journal.hosts.forget(host);
    }
}

}  // namespace poolshift
