#pragma once

#include <functional>

#include "coordinator/journal/part.hpp"
#include "coordinator/journal/records.hpp"
#include "coordinator/records/batch_record.hpp"

namespace poolshift {

/// The jobs that have not ended, by id.
struct Unfinished {
    std::map<std::string, MoveRecord> moves{};
    std::map<std::string, BatchRecord> batches{};
    /// The open ones, by their moves, which may have ended.
    std::map<std::string, MoveKey> hand_overs{};

    /// Null unless the move has an open hand-over that asks first.
    const Agreement* agreement(const std::string& move) const;
    std::size_t open_hand_overs_of(const std::string& batch) const;
};

/// Since this leadership began.
struct Tally {
    std::map<MoveState, std::uint64_t> ended{};
    std::uint64_t bytes_copied = 0;
    /// How many ended moves had each pause.
    std::map<Millis, std::uint64_t> pauses{};
};

struct MoveJournal : JournalPart {
    /// Hexadecimal, and ordered by time.
    std::string new_id(Time now);
    /// Why not, if the source or the destination is in another move.
    std::optional<Problem> taken(const ImageSpec& source, const ImageSpec& destination) const;
    void require_room(std::size_t moves) const;
    /// Returns the earlier move instead if its key has been used.
    MoveRecord add(const MoveRecord& record);
    MoveRecord modify(const std::string& id, const std::function<void(MoveRecord&)>& change);
    /// For the move's own worker: what an operator asked meanwhile is kept. Writes only a change.
    MoveRecord put(const MoveRecord& record);

    /// Throws if there is none.
    MoveRecord get(const std::string& id) const;
    std::optional<MoveRecord> find_by_key(const std::string& key) const;
    /// Waits until the move is at rest or the batch has ended with its hand-overs, or for that
    /// long.
    void await_rest(const std::string& id, Millis longest) const;
    /// Those that pass the test, or all. Oldest first.
    std::vector<MoveRecord> unfinished(
        const std::function<bool(const MoveRecord&)>& test = {}) const;
    /// For whoever needs them all, too often to copy them.
    void with_unfinished(const std::function<void(const Unfinished&)>& use) const;
    Tally tally() const;

    std::vector<std::string> open_hand_overs() const;
    void close_hand_over(const std::string& id);
    /// The hand-over closes with the last party that is done, once the move has ended.
    void answer(const std::string& id, const Answer& answer, const Order& order);
};

}  // namespace poolshift
