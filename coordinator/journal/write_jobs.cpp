#include <fmt/core.h>

#include <algorithm>

#include "coordinator/journal/batches.hpp"
#include "coordinator/journal/state.hpp"

namespace poolshift {
namespace {

/// Once this many notices wait for the webhook, new ones are dropped.
constexpr std::size_t max_notices = 20'000;

/// Returns the parts of a move that a heartbeat's reply depends on.
auto told_to_agents(const MoveRecord& move) {
    const bool guarded = move.attempt.has_value() || move.restored;
    return std::tuple(guarded ? std::optional(move.state) : std::nullopt, move.committed(),
                      move.attempt && move.attempt->request.abandon, move.cleanup.source_retired);
}

std::string entry_key(const std::string& batch, const BatchEntry& entry) {
    return fmt::format("{}{}/{}", key::entry, batch, to_string(entry.source));
}

MoveKey new_hand_over(const MoveRecord& move) {
    if (!move.request.asks_first()) return {move.id};
    return {move.id, Agreement{}, move.batch};
}

/// Whoever asks for a batch is no party to its moves, so nobody has to undo an unanswered move.
bool ended_unanswered(const MoveRecord& move, const Unfinished& jobs) {
    const auto* agreement = jobs.agreement(move.id);
    return has_ended(move.state) && !move.batch.empty() && agreement != nullptr &&
           !agreement->has_answer();
}

void remember(JournalState& state, const MoveRecord& move) {
    const auto [place, is_new] = state.live.jobs.moves.try_emplace(move.id);
    auto& kept = place->second;
    auto& hand_overs = state.live.jobs.hand_overs;
    if (is_new && move.request.hand_over) hand_overs[move.id] = new_hand_over(move);
    if (ended_unanswered(move, state.live.jobs)) hand_overs.erase(move.id);
    if (told_to_agents(kept) != told_to_agents(move)) ++state.changes_for_agents;
    state.tally.bytes_copied += move.bytes_copied - std::min(move.bytes_copied, kept.bytes_copied);
    if (!has_ended(move.state)) {
        state.images[move.request.source] = state.images[move.route.destination.image] = move.id;
        kept = move;
        return;
    }
    ++state.tally.ended[move.state];
    if (move.cutovers.pause_ms > Millis(0)) ++state.tally.pauses[move.cutovers.pause_ms];
    state.images.erase(move.request.source);
    state.images.erase(move.route.destination.image);
    state.live.jobs.moves.erase(place);
}

}  // namespace

void JournalState::write_jobs(const std::vector<MoveRecord>& moves,
                              std::optional<BatchRecord> batch,
                              const std::vector<BatchEntry>& entries) {
    const std::scoped_lock lock(mutex);
    Writes present;
    Writes past;
    std::map<std::string, Notice> notices;
    const auto notify = [&](const std::string& id, const Event& event, Time now) {
        if (!notifying || live.notices.size() + notices.size() >= max_notices) return;
        const auto name = MoveJournal{*this}.new_id(now);
        present.set[key::notice + name] = encode(notices[name] = {id, encode(event), now});
    };
    const auto place = [&](const std::string& prefix, const std::string& id, std::string text,
                           bool ended) {
        (ended ? past.set[key::newest_first(prefix, id)] : present.set[prefix + id]) =
            std::move(text);
        if (ended) present.erase.push_back(prefix + id);
    };
    std::vector<const MoveRecord*> changed;
    for (const auto& move : moves) {
        const auto found = live.jobs.moves.find(move.id);
        const auto* before = found == live.jobs.moves.end() ? nullptr : &found->second;
        if (before != nullptr && *before == move) continue;
        changed.push_back(&move);
        const bool ended = has_ended(move.state);
        const auto now = move.timeline.empty() ? Time() : move.timeline.back().at;
        place(key::move, move.id, encode(move), ended);
        if (before == nullptr && move.request.hand_over)
            present.set[key::hand_over + move.id] = encode(new_hand_over(move));
        if (ended_unanswered(move, live.jobs)) present.erase.push_back(key::hand_over + move.id);
        if (before != nullptr && before->state != move.state && is_at_rest(move.state))
            notify(move.id, {.move = job_of(move)}, now);
        const auto planned = move.route.plan.bytes_to_copy;
        const auto replanned = before == nullptr ? 0 : planned - before->route.plan.bytes_to_copy;
        if (move.batch.empty() || (!ended && replanned == 0)) continue;
        if (!batch) batch = BatchJournal{*this}.get(move.batch);
        batch->bytes_to_copy += replanned;
        if (!ended) continue;
        const auto entry = entry_of(move);
        past.set[entry_key(batch->id, entry)] = encode(StoredEntry{entry});
        batch->count(entry);
        batch->note_ended(move);
        batch->bytes_copied += move.bytes_copied;
        batch->updated = now;
    }
    if (batch) {
        for (const auto& entry : entries)
            past.set[entry_key(batch->id, entry)] = encode(StoredEntry{entry});
        place(key::batch, batch->id, encode(*batch), batch->ended());
        if (batch->ended()) notify(batch->id, {.batch = batch_of(*batch)}, batch->updated);
    }
    if (present.set.empty() && present.erase.empty()) return;
    // A crash between the two writes leaves the move unfinished, and its last step is done again.
    if (!past.set.empty()) writer.commit(JournalObject::history, std::move(past));
    writer.commit(JournalObject::journal, std::move(present));

    const std::scoped_lock remembering(memory);
    for (const auto* move : changed) remember(*this, *move);
    if (batch && batch->ended()) live.jobs.batches.erase(batch->id);
    if (batch && !batch->ended()) live.jobs.batches[batch->id] = *batch;
    live.notices.merge(notices);
    jobs_changed.notify_all();
}

}  // namespace poolshift
