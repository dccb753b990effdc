#pragma once

// The journal keeps this record of a batch. The batch's moves have records of their own.

#include "coordinator/records/batch.hpp"
#include "coordinator/records/move_record.hpp"
#include "coordinator/records/retired.hpp"

namespace poolshift {

/// These fields are only reported, so a new one needs no new level: see `extra_key`.
struct BatchExtra {
    /// These come from the batch's planning.
    std::optional<std::vector<std::string>> warnings{};
    /// These come from ended moves. After the first few guests, one entry stands for the rest.
    std::optional<std::vector<std::string>> stopped_guests{};
    std::optional<std::vector<std::string>> unasked{};
    /// These also come from the planning.
    std::optional<std::vector<std::string>> changes{};
    std::optional<std::vector<PoolSpec>> from{};
    std::optional<std::vector<PoolSpec>> to{};
    /// This many complete jobs have followed a parent or proved a copy.
    std::optional<std::size_t> without_copy{};
};
POOLSHIFT_FIELDS(BatchExtra, warnings, stopped_guests, unasked, changes, from, to, without_copy)

struct BatchRecord {
    std::string id{};
    /// The sources are only in the entries, since this record is written as each move ends.
    BatchRequest request{};
    /// The digest covers the whole request, with its sources.
    std::string digest{};
    BatchCounts counts{};
    std::uint64_t bytes_to_copy = 0;
    /// These two count only the moves that have ended.
    std::uint64_t bytes_done = 0;
    std::uint64_t bytes_copied = 0;
    bool paused = false;
    /// An operator has seen this many failures, and has resumed the batch.
    std::size_t failures_accepted = 0;
    std::vector<Order> orders{};
    Time updated{};
    BatchExtra extra{};

    bool ended() const { return counts.unfinished() == 0; }
    bool too_many_failures(std::size_t need_attention) const;
    /// `times` is -1 to take an entry out again.
    void count(const BatchEntry& entry, int times = 1);
    /// Keeps what the batch's report needs from a move that has ended.
    void note_ended(const MoveRecord& move);
};
POOLSHIFT_FIELDS(BatchRecord, id, request, digest, counts, bytes_to_copy, bytes_done, bytes_copied,
                 paused, failures_accepted, orders, updated, extra)

BatchEntry entry_of(const MoveRecord& move);
EntryReport report_of(const MoveRecord& move, const RetiredIndex& retired);
/// Fills in only what the record alone tells.
Batch batch_of(const BatchRecord& record);

}  // namespace poolshift
