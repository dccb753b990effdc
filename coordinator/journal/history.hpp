#pragma once

#include "coordinator/journal/part.hpp"
#include "coordinator/records/audit_report.hpp"
#include "coordinator/records/batch_record.hpp"

#include <functional>

namespace poolshift {

struct History : JournalPart {
    /// Both return jobs older than the id `after`, newest first, unfinished ones included.
    std::vector<MoveRecord> moves(const std::string& after, std::size_t limit) const;
    std::vector<BatchRecord> batches(const std::string& after, std::size_t limit) const;
    /// Adds to the record of a move that has ended, unless that has been dropped.
    void amend(const std::string& move, const std::function<void(MoveRecord&)>& change);
    /// Drops what ended before that time.
    void prune(Time before);

    std::optional<AuditReport> last_audit() const;
    void put_last_audit(const AuditReport& report);
};

}  // namespace poolshift
