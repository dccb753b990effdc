#pragma once

// What the journal keeps about a batch. Its moves have records of their own.

#include "coordinator/records/batch.hpp"
#include "coordinator/records/move_record.hpp"

namespace poolshift {

/// What is only reported. A field here needs no new level: see `extra_key`.
struct BatchExtra {
    /// From its planning.
    std::optional<std::vector<std::string>> warnings{};
    /// From the moves that have ended. Beyond the first few, one entry stands for the rest.
    std::optional<std::vector<std::string>> stopped_guests{};
    std::optional<std::vector<std::string>> unasked{};
};
POOLSHIFT_FIELDS(BatchExtra, warnings, stopped_guests, unasked)

struct BatchRecord {
    std::string id{};
    /// Without its sources, which the entries have: this record is written as each move ends.
    BatchRequest request{};
    /// Of the whole request.
    std::string digest{};
    BatchCounts counts{};
    std::uint64_t bytes_to_copy = 0;
    /// These two are of the moves that have ended.
    std::uint64_t bytes_done = 0;
    std::uint64_t bytes_copied = 0;
    bool paused = false;
    /// The failures that an operator has seen, and resumed it after.
    std::size_t failures_accepted = 0;
    std::vector<Order> orders{};
    Time updated{};
    BatchExtra extra{};

    bool ended() const { return counts.unfinished() == 0; }
    bool too_many_failures(std::size_t need_attention) const;
    /// `times` is -1 to take an entry out again.
    void count(const BatchEntry& entry, int times = 1);
    /// Keeps what its report says of a move that has ended.
    void note_ended(const MoveRecord& move);
};
POOLSHIFT_FIELDS(BatchRecord, id, request, digest, counts, bytes_to_copy, bytes_done, bytes_copied,
                 paused, failures_accepted, orders, updated, extra)

BatchEntry entry_of(const MoveRecord& move);
/// As far as the record alone tells.
Batch batch_of(const BatchRecord& record);

}  // namespace poolshift
