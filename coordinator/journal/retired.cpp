#include "coordinator/journal/retired.hpp"

#include "coordinator/journal/state.hpp"

namespace poolshift {

const RetiredIndex& RetiredJournal::index() const {
    const std::scoped_lock lock(state.retired_mutex);
    if (state.retired_loaded) return state.retired;
    for_each_record(state.store, JournalObject::retired, "",
                    [&](const auto& /*name*/, const auto& text) {
                        state.retired.put(decode<Retired>(text));
                        return true;
                    });
    state.retired_loaded = true;
    return state.retired;
}

void RetiredJournal::put(const Retired& retired) {
    index();
    const std::scoped_lock lock(state.mutex);
    state.writer.commit(JournalObject::retired, {{{key::move + retired.move, encode(retired)}}});
    state.retired.put(retired);
    ++state.changes_for_agents;
}

void RetiredJournal::erase(const std::string& move) {
    index();
    const std::scoped_lock lock(state.mutex);
    state.writer.commit(JournalObject::retired, {.erase = {key::move + move}});
    state.retired.erase(move);
    ++state.changes_for_agents;
}

}  // namespace poolshift
