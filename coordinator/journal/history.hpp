#pragma once

#include "coordinator/journal/part.hpp"
#include "coordinator/records/audit_report.hpp"
#include "coordinator/records/batch_record.hpp"

namespace poolshift {

struct History : JournalPart {
    /// Both return jobs older than the id `after`, newest first, unfinished ones included.
    std::vector<MoveRecord> moves(const std::string& after, std::size_t limit) const;
    std::vector<BatchRecord> batches(const std::string& after, std::size_t limit) const;
    /// Drops what ended before that time.
    void prune(Time before);

    std::optional<AuditReport> last_audit() const;
    void put_last_audit(const AuditReport& report);
};

}  // namespace poolshift
