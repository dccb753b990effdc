#pragma once

#include "coordinator/audit/auditor.hpp"
#include "coordinator/journal/journal.hpp"
#include "coordinator/server/ceph_access.hpp"

namespace poolshift {

struct AuditSummary {
    Time at{};
    std::map<Severity, std::size_t> findings{};
};

/// Runs the leader's audits, repairs and purges. Only one repair or purge runs at a time.
class Audits {
public:
    Audits(Journal& journal, Definitions& hosts, const CephAccess& ceph);

    AuditReport audit(const AuditFilter& filter);
    /// Summarises the last audit of the whole fleet.
    std::optional<AuditSummary> summary() const;
    RepairReport repair(const RepairRequest& request);
    PurgeReport purge(const PurgeRequest& request, const Order& order);

private:
    Auditor auditor(ImageWriter& storage);
    void summarise(const AuditReport& report);

    Journal& journal_;
    Definitions& hosts_;
    const CephAccess& ceph_;
    std::mutex mending_mutex_;
    mutable std::mutex mutex_;
    std::optional<AuditSummary> summary_;
};

}  // namespace poolshift
