#pragma once

#include "coordinator/journal/moves.hpp"

namespace poolshift {

struct BatchChange {
    BatchRecord batch{};
    /// Its unfinished moves, and new ones.
    std::vector<MoveRecord> moves{};
    /// The images that get no move.
    std::vector<BatchEntry> entries{};
};

/// A batch and its moves change in one write.
struct BatchJournal : JournalPart {
    /// The id of the unfinished batch whose request has that digest.
    std::optional<std::string> made_from(const std::string& digest) const;
    /// Returns its id, or that of an unfinished batch which was made from the same request.
    std::string add(const BatchRecord& batch, const std::function<void(BatchChange&)>& fill);
    void modify(const std::string& id, const std::function<void(BatchChange&)>& change);
    /// Throws if there is none.
    BatchRecord get(const std::string& id) const;
    std::vector<BatchEntry> entries(const std::string& id) const;
};

}  // namespace poolshift
