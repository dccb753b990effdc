#pragma once

#include "coordinator/journal/part.hpp"
#include "coordinator/records/move_record.hpp"
#include "poolshift/model/storage/copies.hpp"

namespace poolshift {

/// Keeps the versions at which each move has found its objects equal, so that whoever carries the
/// move on reads no data again. Each entry stays true for ever, so any leader may write one at any
/// time, and an entry that is lost only costs that read. No backup has them.
struct VersionJournal : JournalPart {
    Versions load(const MoveRecord& move) const;
    /// Stores the unsaved pages.
    void save(const MoveRecord& move, Versions& versions);
    /// Erases the versions of the moves that have ended. One thread at a time may call this.
    void prune();
};

}  // namespace poolshift
