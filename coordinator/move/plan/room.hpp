#pragma once

// The room that is left for a copy, beside the copies of other moves.

#include <deque>
#include <map>

#include "coordinator/records/move_record.hpp"
#include "poolshift/model/storage/readers.hpp"

namespace poolshift {

/// For each pool, the bytes that will be there and that Ceph's statistics do not show yet.
using Promises = std::map<PoolSpec, std::uint64_t>;
using Spaces = std::map<PoolSpec, PoolSpace>;

/// Where the move's data goes.
PoolSpec filled_pool(const Plan& plan);

/// Adds what is missing of that pool, and of the others in its cluster that have a promise.
void look_up(Spaces& spaces, const PoolSpec& pool, const Promises& promises, PoolReader& storage);
/// Within the pool's quota, and before any of its OSDs is nearfull.
std::uint64_t room_in(const PoolSpec& pool, const Promises& promises, const Spaces& spaces);
/// Why a copy of that size does not fit, if it does not.
std::optional<Problem> lack_of_room(const PoolSpec& pool, std::uint64_t bytes,
                                    const Promises& promises, const Spaces& spaces);

/// What moves have written lately. Ceph's statistics lag behind that.
class RecentWrites {
public:
    static constexpr Millis lag = std::chrono::seconds(30);

    /// Of every unfinished move, again and again.
    void note(const std::map<std::string, MoveRecord>& moves, Time now);
    /// What the statistics may lack.
    Promises unreported() const;
    /// That, and all that these moves have yet to write. With `before`, it leaves out that move,
    /// and the later ones that have not begun.
    Promises promised(const std::map<std::string, MoveRecord>& moves,
                      const std::string& before = {}) const;

private:
    struct Writer {
        PoolSpec pool{};
        std::uint64_t needed = 0;
        /// The bytes written by then. The first is older than the lag, or is zero.
        std::deque<std::pair<Time, std::uint64_t>> samples{};
    };

    std::map<std::string, Writer> writers_;
};

}  // namespace poolshift
