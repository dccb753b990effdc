#pragma once

#include <functional>

#include "coordinator/journal/part.hpp"
#include "coordinator/journal/records.hpp"
#include "coordinator/records/batch_record.hpp"

namespace poolshift {

/// Holds the jobs that have not ended, by id.
struct Unfinished {
    std::map<std::string, MoveRecord> moves{};
    std::map<std::string, BatchRecord> batches{};
    /// The open hand-overs are keyed by their moves, which may have ended.
    std::map<std::string, MoveKey> hand_overs{};

    /// Returns null unless the move has an open hand-over that asks first.
    const Agreement* agreement(const std::string& move) const;
    std::size_t open_hand_overs_of(const std::string& batch) const;
};

/// Counts what has happened since this leadership began.
struct Tally {
    std::map<MoveState, std::uint64_t> ended{};
    std::uint64_t bytes_copied = 0;
    /// This maps each length of pause to the number of ended moves that had it.
    std::map<Millis, std::uint64_t> pauses{};
};

struct MoveJournal : JournalPart {
    /// Ids are hexadecimal, and ordered by time.
    std::string new_id(Time now);
    /// Returns a problem if the source or the destination is in another move.
    std::optional<Problem> taken(const ImageSpec& source, const ImageSpec& destination) const;
    void require_room(std::size_t moves) const;
    /// Returns the earlier move instead if the record's idempotency key has been used.
    MoveRecord add(const MoveRecord& record);
    MoveRecord modify(const std::string& id, const std::function<void(MoveRecord&)>& change);
    /// Saves a worker's record if it has changed, and keeps what an operator asked meanwhile.
    MoveRecord put(const MoveRecord& record);

    /// Throws if there is no such move.
    MoveRecord get(const std::string& id) const;
    /// Returns nothing for a move that the history has dropped.
    std::optional<MoveRecord> look_up(const std::string& id) const;
    std::optional<MoveRecord> find_by_key(const std::string& key) const;
    /// Waits at most `longest` until the move is at rest, or the batch and its hand-overs have
    /// ended.
    void await_rest(const std::string& id, Millis longest) const;
    /// Returns the unfinished moves that pass `test`, or all of them, oldest first.
    std::vector<MoveRecord> unfinished(
        const std::function<bool(const MoveRecord&)>& test = {}) const;
    /// Lends the unfinished jobs to a caller that needs them too often to copy them.
    void with_unfinished(const std::function<void(const Unfinished&)>& use) const;
    Tally tally() const;

    std::vector<std::string> open_hand_overs() const;
    void close_hand_over(const std::string& id);
    /// The hand-over closes with the last party that is done, once the move has ended.
    void answer(const std::string& id, const Answer& answer, const Order& order);
};

}  // namespace poolshift
