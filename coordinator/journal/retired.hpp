#pragma once

#include "coordinator/journal/part.hpp"
#include "coordinator/records/retired.hpp"

namespace poolshift {

/// Keeps the retired sources that have not been purged.
struct RetiredJournal : JournalPart {
    /// The index is read when it is first needed, so that a takeover does not wait for it.
    const RetiredIndex& index() const;
    void put(const Retired& retired);
    void erase(const std::string& move);
};

}  // namespace poolshift
