#pragma once

#include "coordinator/journal/part.hpp"
#include "coordinator/records/audit_report.hpp"
#include "coordinator/records/batch_record.hpp"

namespace poolshift {

struct History : JournalPart {
    /// Newest first, from before `after`, the unfinished among the others.
    std::vector<MoveRecord> moves(const std::string& after, std::size_t limit) const;
    std::vector<BatchRecord> batches(const std::string& after, std::size_t limit) const;
    /// Drops what ended before that time.
    void prune(Time before);

    std::optional<AuditReport> last_audit() const;
    void put_last_audit(const AuditReport& report);
};

}  // namespace poolshift
