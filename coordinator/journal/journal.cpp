#include "coordinator/journal/journal.hpp"

#include <charconv>

#include "coordinator/journal/state.hpp"

namespace poolshift {
namespace {

std::unique_ptr<JournalState> take_over(Store& store, Epoch at_least) {
    load_live_records(store);
    // The records are read twice, since a predecessor can change them until the new epoch begins.
    return std::unique_ptr<JournalState>(
        new JournalState{store, {store, at_least}, load_live_records(store)});
}

}  // namespace

Journal::Journal(Store& store, const Member& leader, Epoch at_least)
    : state_(take_over(store, at_least)) {
    if (levels.get().generation == 0) {
        // A new fleet has no earlier member to wait for.
        const int level = supported_levels().newest;
        const FleetLevel newest{level, level, level};
        levels.change([&](const FleetLevel& /*none*/) { return newest; },
                      Time(std::chrono::seconds(at_least)));
    }
    state_->writer.commit(JournalObject::journal, {{{key::leader, encode(leader)}}});
    for (const auto& [id, move] : state_->live.jobs.moves)
        state_->images[move.request.source] = state_->images[move.route.destination.image] = id;
    // Ids must grow even if this leader's clock is behind the last one's.
    for (const auto& move : history.moves({}, 1))
        std::from_chars(move.id.data(), move.id.data() + move.id.size(), state_->last_id, 16);
}

Journal::~Journal() = default;

Epoch Journal::epoch() const { return state_->writer.epoch(); }

bool Journal::open() const { return state_->writer.open(); }

void Journal::require_latest() {
    const std::scoped_lock lock(state_->mutex);
    state_->writer.commit(JournalObject::journal, {});
}

void Journal::close() {
    state_->writer.close();
    state_->jobs_changed.notify_all();
}

std::uint64_t Journal::changes_for_agents() const { return state_->changes_for_agents; }

}  // namespace poolshift
