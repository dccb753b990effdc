#pragma once

#include <functional>

#include "coordinator/audit/findings.hpp"
#include "coordinator/fleet/hosts.hpp"
#include "poolshift/model/storage/writer.hpp"

namespace poolshift {

/// Gathers the facts for an audit, and carries out repairs. Both a coordinator and
/// `verify --connect` use it.
class Auditor {
public:
    Auditor(ImageWriter& storage, Definitions& hosts, std::function<JournalContents()> journal,
            Clock& clock);

    /// An audit only reads.
    AuditReport audit(const AuditFilter& filter);
    RepairReport repair(const RepairRequest& request);

private:
    Facts gather(const AuditFilter& filter);
    std::vector<Diagnosis> confirmed(const AuditFilter& filter, AuditReport& report);
    void apply(const Mend& mend);

    ImageWriter& storage_;
    Definitions& hosts_;
    std::function<JournalContents()> journal_;
    Clock& clock_;
};

}  // namespace poolshift
