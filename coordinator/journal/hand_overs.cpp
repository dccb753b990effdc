// This file keeps the open hand-overs, which outlive their moves.

#include <fmt/core.h>

#include "coordinator/journal/state.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift {
namespace {

constexpr std::size_t max_hand_over_bytes = 16 * kib;

}  // namespace

const Agreement* Unfinished::agreement(const std::string& move) const {
    const auto found = hand_overs.find(move);
    if (found == hand_overs.end()) return nullptr;
    const auto& agreement = found->second.agreement;
    return agreement ? &*agreement : nullptr;
}

std::size_t Unfinished::open_hand_overs_of(const std::string& batch) const {
    return std::size_t(std::ranges::count_if(
        hand_overs, [&](const auto& open) { return open.second.batch == batch; }));
}

std::vector<std::string> MoveJournal::open_hand_overs() const {
    const std::scoped_lock lock(state.memory);
    std::vector<std::string> ids;
    for (const auto& [id, open] : state.live.jobs.hand_overs) ids.push_back(id);
    return ids;
}

void MoveJournal::close_hand_over(const std::string& id) {
    const std::scoped_lock lock(state.mutex);
    if (const auto move = get(id); !has_ended(move.state)) {
        throw Error(code::conflict, fmt::format("move {} is still {}", id, name_of(move.state)),
                    "Wait for it to end.");
    }
    state.writer.commit(JournalObject::journal, {.erase = {key::hand_over + id}});
    const std::scoped_lock memory(state.memory);
    state.live.jobs.hand_overs.erase(id);
    state.jobs_changed.notify_all();
}

void MoveJournal::answer(const std::string& id, const Answer& answer, const Order& order) {
    const std::scoped_lock lock(state.mutex);
    const bool ended = has_ended(get(id).state);
    const auto* known = state.live.jobs.agreement(id);
    if (known == nullptr)
        throw Error(code::conflict, fmt::format("move {} has no open hand-over that asks", id));
    if (answer.refusal) {
        modify(id, [&](MoveRecord& move) {
            // A cancel of such a move can give up the last copy, which is for an operator to say.
            if (move.state == MoveState::needs_attention)
                throw Error(code::conflict, fmt::format("move {} needs attention", id));
            request_cancel(move, order.at);
            move.asked.refusal = answer.refusal;
            note_order(move.asked.orders, order);
        });
        return;
    }
    auto agreement = *known;
    for (const auto& [name, text] : answer.details) agreement.details[name] = text;
    for (const auto& [name, stance] : answer.parties) agreement.parties[name] = stance;
    if (ended && agreement.all_at_least(Stance::done)) return close_hand_over(id);
    const MoveKey open{id, std::move(agreement), state.live.jobs.hand_overs.at(id).batch};
    const auto text = encode(open);
    if (text.size() > max_hand_over_bytes)
        throw Error(code::too_large, "an agreement's fields may hold 16 KiB together");
    state.writer.commit(JournalObject::journal, {{{key::hand_over + id, text}}});
    const std::scoped_lock memory(state.memory);
    state.live.jobs.hand_overs[id] = open;
}

}  // namespace poolshift
