#pragma once

#include "coordinator/journal/moves.hpp"

namespace poolshift {

struct BatchChange {
    BatchRecord batch{};
    /// These are the batch's unfinished moves, and any new ones.
    std::vector<MoveRecord> moves{};
    /// These images get no move.
    std::vector<BatchEntry> entries{};
};

/// A batch and its moves change in one write.
struct BatchJournal : JournalPart {
    /// Returns the id of the unfinished batch whose request has that digest.
    std::optional<std::string> made_from(const std::string& digest) const;
    /// Returns the batch's id, or that of an unfinished batch made from the same request.
    std::string add(const BatchRecord& batch, const std::function<void(BatchChange&)>& fill);
    void modify(const std::string& id, const std::function<void(BatchChange&)>& change);
    /// Throws if there is no such batch.
    BatchRecord get(const std::string& id) const;
    std::vector<BatchEntry> entries(const std::string& id) const;
};

}  // namespace poolshift
