#include "coordinator/journal/notices.hpp"

#include "coordinator/journal/state.hpp"

namespace poolshift {

void Notices::enable(bool enabled) { state.notifying = enabled; }

std::size_t Notices::count() const {
    const std::scoped_lock lock(state.mutex);
    return state.live.notices.size();
}

std::optional<std::pair<std::string, Notice>> Notices::oldest() const {
    const std::scoped_lock lock(state.mutex);
    if (state.live.notices.empty()) return std::nullopt;
    return *state.live.notices.begin();
}

void Notices::erase(const std::string& name) {
    const std::scoped_lock lock(state.mutex);
    state.writer.commit(JournalObject::journal, {.erase = {key::notice + name}});
    state.live.notices.erase(name);
}

}  // namespace poolshift
