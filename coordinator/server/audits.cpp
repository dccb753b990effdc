#include "coordinator/server/audits.hpp"

#include "coordinator/purge/purge.hpp"
#include "poolshift/model/storage/storage.hpp"

namespace poolshift {

Audits::Audits(Journal& journal, Definitions& hosts, const CephAccess& ceph)
    : journal_(journal), hosts_(hosts), ceph_(ceph) {
    if (const auto report = journal_.history.last_audit()) summarise(*report);
}

Auditor Audits::auditor(ImageWriter& storage) {
    return {storage, hosts_,
            [this] {
                return JournalContents{journal_.moves.unfinished(),
                                       journal_.retired.index().newest()};
            },
            real_clock()};
}

AuditReport Audits::audit(const AuditFilter& filter) {
    auto report = auditor(*ceph_.connect()).audit(filter);
    if (filter == AuditFilter{.observe = filter.observe}) summarise(report);
    return report;
}

void Audits::summarise(const AuditReport& report) {
    AuditSummary made{report.at,
                      {{Severity::warning, 0}, {Severity::unknown, 0}, {Severity::critical, 0}}};
    for (const auto& finding : report.findings) ++made.findings[finding.severity];
    const std::scoped_lock lock(mutex_);
    summary_ = made;
}

std::optional<AuditSummary> Audits::summary() const {
    const std::scoped_lock lock(mutex_);
    return summary_;
}

RepairReport Audits::repair(const RepairRequest& request) {
    const std::scoped_lock lock(mending_mutex_);
    return auditor(*ceph_.connect()).repair(request);
}

PurgeReport Audits::purge(const PurgeRequest& request, const Order& order) {
    const std::scoped_lock lock(mending_mutex_);
    return purge_retired(journal_, *ceph_.connect(), request, order);
}

}  // namespace poolshift
