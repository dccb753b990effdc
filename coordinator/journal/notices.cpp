#include "coordinator/journal/notices.hpp"

#include "coordinator/journal/state.hpp"

namespace poolshift {

void Notices::enable(bool enabled) { state.notifying = enabled; }

std::size_t Notices::count() const {
    const std::scoped_lock lock(state.memory);
    return state.live.notices.size();
}

std::optional<std::pair<std::string, Notice>> Notices::oldest() const {
    const std::scoped_lock lock(state.memory);
    if (state.live.notices.empty()) return std::nullopt;
    return *state.live.notices.begin();
}

void Notices::erase(const std::string& name) {
    const std::scoped_lock lock(state.mutex);
    state.writer.commit(JournalObject::journal, {.erase = {key::notice + name}});
    const std::scoped_lock memory(state.memory);
    state.live.notices.erase(name);
}

}  // namespace poolshift
