#include "coordinator/journal/moves.hpp"

#include <fmt/core.h>

#include "coordinator/journal/state.hpp"

namespace poolshift {
namespace {

std::optional<MoveRecord> find(JournalState& state, const std::string& id) {
    {
        const std::scoped_lock lock(state.memory);
        state.writer.require_open();
        if (const auto found = state.live.jobs.moves.find(id); found != state.live.jobs.moves.end())
            return found->second;
    }
    const auto text =
        read_record(state.store, JournalObject::history, key::newest_first(key::move, id));
    return text ? std::optional(decode<MoveRecord>(*text)) : std::nullopt;
}

}  // namespace

std::string MoveJournal::new_id(Time now) {
    constexpr unsigned counter_bits = 12;
    const std::scoped_lock lock(state.mutex);
    state.last_id =
        std::max(state.last_id + 1, std::uint64_t(now.time_since_epoch().count()) << counter_bits);
    return fmt::format("{:014x}", state.last_id);
}

std::optional<Problem> MoveJournal::taken(const ImageSpec& source,
                                          const ImageSpec& destination) const {
    const std::scoped_lock lock(state.memory);
    for (const auto& image : {source, destination}) {
        const auto found = state.images.find(image);
        if (found == state.images.end()) continue;
        const auto& id = found->second;
        return Problem{code::conflict,
                       fmt::format("{} is in move {}, which is {}", to_string(image), id,
                                   name_of(state.live.jobs.moves.at(id).state)),
                       fmt::format("See `poolshift show {}`.", id)};
    }
    return std::nullopt;
}

void MoveJournal::require_room(std::size_t moves) const {
    const std::scoped_lock lock(state.memory);
    if (state.live.jobs.moves.size() + moves <= max_unfinished_moves) return;
    throw Error(code::busy,
                fmt::format("{} moves are unfinished, and there may be {}",
                            state.live.jobs.moves.size(), max_unfinished_moves),
                "Wait for some to end.");
}

MoveRecord MoveJournal::add(const MoveRecord& record) {
    const std::scoped_lock lock(state.mutex);
    if (auto earlier = find_by_key(record.key)) return *earlier;
    if (const auto problem = taken(record.request.source, record.route.destination.image))
        throw Error(*problem);
    require_room(1);
    // The key is written first. After a crash, a key that names no move counts as unused.
    if (!record.key.empty())
        state.writer.commit(JournalObject::keys,
                            {{{key::idempotency + record.key, encode(MoveKey{record.id})}}});
    state.write_jobs({record});
    return record;
}

MoveRecord MoveJournal::modify(const std::string& id,
                               const std::function<void(MoveRecord&)>& change) {
    const std::scoped_lock lock(state.mutex);
    auto before = get(id);
    auto record = before;
    change(record);
    if (has_ended(before.state)) return before;
    state.write_jobs({record});
    return record;
}

MoveRecord MoveJournal::put(const MoveRecord& record) {
    return modify(record.id, [&](MoveRecord& stored) {
        auto merged = record;
        merged.asked = stored.asked;
        stored = std::move(merged);
    });
}

MoveRecord MoveJournal::get(const std::string& id) const {
    if (auto record = find(state, id)) return std::move(*record);
    throw Error(code::not_found, fmt::format("there is no move {}", id),
                "See `poolshift list`, or `poolshift list --image POOL/IMAGE`. A batch's id begins "
                "with batch-.");
}

std::optional<MoveRecord> MoveJournal::look_up(const std::string& id) const {
    return find(state, id);
}

std::optional<MoveRecord> MoveJournal::find_by_key(const std::string& key) const {
    const auto text = key.empty()
                          ? std::nullopt
                          : read_record(state.store, JournalObject::keys, key::idempotency + key);
    return text ? find(state, decode<MoveKey>(*text).move) : std::nullopt;
}

void MoveJournal::await_rest(const std::string& id, Millis longest) const {
    std::unique_lock lock(state.memory);
    state.jobs_changed.wait_for(lock, longest, [&] {
        const auto& jobs = state.live.jobs;
        const auto found = jobs.moves.find(id);
        return !state.writer.open() ||
               (found == jobs.moves.end()
                    ? !jobs.batches.contains(id) && jobs.open_hand_overs_of(id) == 0
                    : is_at_rest(found->second.state));
    });
}

std::vector<MoveRecord> MoveJournal::unfinished(
    const std::function<bool(const MoveRecord&)>& test) const {
    const std::scoped_lock lock(state.memory);
    std::vector<MoveRecord> found;
    for (const auto& [id, move] : state.live.jobs.moves) {
        if (!test || test(move)) found.push_back(move);
    }
    return found;
}

void MoveJournal::with_unfinished(const std::function<void(const Unfinished&)>& use) const {
    const std::scoped_lock lock(state.memory);
    use(state.live.jobs);
}

Tally MoveJournal::tally() const {
    const std::scoped_lock lock(state.memory);
    return state.tally;
}

}  // namespace poolshift
