#pragma once

// These functions work out how much room is left for a copy, beside the copies of other moves.

#include <deque>
#include <map>

#include "coordinator/records/move_record.hpp"
#include "poolshift/model/storage/readers.hpp"

namespace poolshift {

/// A promise is the bytes that a pool will hold and that Ceph's statistics do not show yet.
using Promises = std::map<PoolSpec, std::uint64_t>;
using Spaces = std::map<PoolSpec, PoolSpace>;

/// Returns the pool that receives the move's data.
PoolSpec filled_pool(const Plan& plan);

/// Adds `pool` to `spaces`, and each pool of its cluster that has a promise, if they are missing.
void look_up(Spaces& spaces, const PoolSpec& pool, const Promises& promises, PoolReader& storage);
/// Returns the bytes that fit within the pool's quota, and before any of its OSDs is nearfull.
std::uint64_t room_in(const PoolSpec& pool, const Promises& promises, const Spaces& spaces);
/// Returns a problem if a copy of `bytes` does not fit.
std::optional<Problem> lack_of_room(const PoolSpec& pool, std::uint64_t bytes,
                                    const Promises& promises, const Spaces& spaces);

/// Tracks what moves have written lately, since Ceph's statistics lag behind.
class RecentWrites {
public:
    static constexpr Millis lag = std::chrono::seconds(30);

    /// Samples each move's progress. Call it regularly, with all unfinished moves.
    void note(const std::map<std::string, MoveRecord>& moves, Time now);
    /// Returns the written bytes that the statistics may still lack.
    Promises unreported() const;
    /// Returns the unreported bytes, plus all that these moves have yet to write. It leaves out the
    /// move `before`, if one is given, and the later moves that have not begun.
    Promises promised(const std::map<std::string, MoveRecord>& moves,
                      const std::string& before = {}) const;

private:
    struct Writer {
        PoolSpec pool{};
        std::uint64_t needed = 0;
        /// A sample has the bytes written by its time. The first is older than `lag`, or is zero.
        std::deque<std::pair<Time, std::uint64_t>> samples{};
    };

    std::map<std::string, Writer> writers_;
};

}  // namespace poolshift
