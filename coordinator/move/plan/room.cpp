#include "coordinator/move/plan/room.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "poolshift/support/units.hpp"

namespace poolshift {
namespace {

std::uint64_t less(std::uint64_t bytes, std::uint64_t taken) {
    return bytes - std::min(bytes, taken);
}

std::uint64_t below_nearfull(const PoolSpec& pool, const Promises& promises, const Spaces& spaces) {
    const auto& own = spaces.at(pool);
    double taken = 0;
    for (const auto& [other, bytes] : promises) {
        const auto space = spaces.find(other);
        if (space == spaces.end() || other.cluster != pool.cluster) continue;
        if (std::ranges::any_of(space->second.osds,
                                [&](int osd) { return own.osds.contains(osd); }))
            taken += double(bytes) * space->second.raw_rate / own.raw_rate;
    }
    return less(own.below_nearfull, std::uint64_t(taken));
}

std::uint64_t written_by(const MoveRecord& move) {
    return std::min(move.bytes_copied, move.route.plan.space_needed);
}

}  // namespace

PoolSpec filled_pool(const Plan& plan) {
    return pool_with_data(plan.destination.pool, plan.data_pool);
}

void look_up(Spaces& spaces, const PoolSpec& pool, const Promises& promises, PoolReader& storage) {
    if (!spaces.contains(pool)) spaces[pool] = storage.space(pool);
    for (const auto& [other, bytes] : promises) {
        if (bytes > 0 && other.cluster == pool.cluster && !spaces.contains(other) &&
            storage.exists(other))
            spaces[other] = storage.space(other);
    }
}

std::uint64_t room_in(const PoolSpec& pool, const Promises& promises, const Spaces& spaces) {
    return std::min(less(spaces.at(pool).free, promises.contains(pool) ? promises.at(pool) : 0),
                    below_nearfull(pool, promises, spaces));
}

std::optional<Problem> lack_of_room(const PoolSpec& pool, std::uint64_t bytes,
                                    const Promises& promises, const Spaces& spaces) {
    const auto room = room_in(pool, promises, spaces);
    if (room > 0 && bytes <= room) return std::nullopt;
    const bool by_osds = room == below_nearfull(pool, promises, spaces);
    const bool by_others = room < room_in(pool, {}, spaces);
    return Problem{
        code::no_space,
        fmt::format("the move needs up to {}, and {} has {} {}{}", format_size(bytes), pool.name,
                    format_size(room), by_osds ? "until an OSD is nearfull" : "free",
                    by_others ? ", beside what other moves need" : ""),
        by_osds ? "Free space there. If the OSDs may get fuller, raise Ceph's limit with `ceph osd "
                  "set-nearfull-ratio`."
                : "Free space in that pool, or raise its quota."};
}

void RecentWrites::note(const std::map<std::string, MoveRecord>& moves, Time now) {
    for (const auto& [id, move] : moves) {
        if (move.state <= MoveState::planning || move.state == MoveState::backing_out) {
            writers_.erase(id);
            continue;
        }
        auto& writer = writers_[id];
        writer.pool = filled_pool(move.route.plan);
        writer.needed = move.route.plan.space_needed;
        // A new leader knows only when the move's state last changed.
        if (writer.samples.empty())
            writer.samples.emplace_back(now,
                                        now - move.timeline.back().at > lag ? written_by(move) : 0);
        writer.samples.emplace_back(now, written_by(move));
        while (writer.samples.size() > 2 && now - writer.samples[1].first > lag)
            writer.samples.pop_front();
    }
    std::erase_if(writers_,
                  [&](const auto& one) { return now - one.second.samples.back().first > lag; });
}

Promises RecentWrites::unreported() const {
    Promises all;
    for (const auto& [id, writer] : writers_)
        all[writer.pool] += less(writer.samples.back().second, writer.samples.front().second);
    return all;
}

Promises RecentWrites::promised(const std::map<std::string, MoveRecord>& moves,
                                const std::string& before) const {
    Promises all;
    for (const auto& [id, writer] : writers_) {
        if (id != before) all[writer.pool] += less(writer.needed, writer.samples.front().second);
    }
    for (const auto& [id, move] : moves) {
        if (!writers_.contains(id) && move.state != MoveState::backing_out &&
            (before.empty() || id < before || (id != before && move.state > MoveState::planning)))
            all[filled_pool(move.route.plan)] += move.route.plan.space_needed;
    }
    return all;
}

}  // namespace poolshift
