#include "coordinator/journal/events.hpp"

#include "coordinator/journal/state.hpp"
#include "poolshift/model/codec.hpp"

namespace poolshift {
namespace {

constexpr std::size_t events_erased_at_a_time = 500;

std::string user_key(const std::string& name, Role role) {
    return key::user + name + "/" + std::string(name_of(role));
}

}  // namespace

void EventJournal::put(const LoggedEvent& event) {
    const std::scoped_lock lock(state.mutex);
    state.writer.commit(JournalObject::events,
                        {{{key::newest_first(key::event, event.id), encode(event)}}});
}

std::vector<LoggedEvent> EventJournal::list(const std::string& after, Time since,
                                            std::size_t limit) const {
    std::vector<LoggedEvent> found;
    for_each_record(
        state.store, JournalObject::events, key::event,
        [&](const auto& /*name*/, const auto& text) {
            auto event = decode<LoggedEvent>(text);
            if (event.id < first_id_at(since)) return false;
            found.push_back(std::move(event));
            return found.size() < limit;
        },
        after.empty() ? "" : key::newest_first(key::event, after), limit);
    return found;
}

void EventJournal::prune(Time before) {
    for (;;) {
        Writes old;
        for_each_record(
            state.store, JournalObject::events, key::event,
            [&](const auto& name, const auto& /*text*/) {
                old.erase.push_back(name);
                return old.erase.size() < events_erased_at_a_time;
            },
            key::newest_first(key::event, first_id_at(before)));
        if (old.erase.empty()) return;
        const std::scoped_lock lock(state.mutex);
        state.writer.commit(JournalObject::events, old);
    }
}

void EventJournal::saw(const Peer& peer) {
    if (is_member(peer.role) || peer.role == Role::joining) return;
    const auto name = user_key(peer.name, peer.role);
    const std::scoped_lock lock(state.memory);
    if (auto& known = state.users_seen[name]; peer.expires > known) {
        known = peer.expires;
        state.users_to_store[name] = {peer.name, peer.role, peer.expires};
    }
}

void EventJournal::store_users() {
    std::unique_lock memory(state.memory);
    if (state.users_to_store.empty()) return;
    memory.unlock();
    const std::scoped_lock lock(state.mutex);
    memory.lock();
    const auto seen = state.users_to_store;
    memory.unlock();
    Writes writes;
    for (const auto& [name, user] : seen) {
        const auto stored = read_record(state.store, JournalObject::events, name);
        if (!stored || decode<User>(*stored).expires < user.expires)
            writes.set[name] = encode(user);
    }
    if (!writes.set.empty()) state.writer.commit(JournalObject::events, writes);
    memory.lock();
    std::erase_if(state.users_to_store, [&](const auto& one) {
        return seen.contains(one.first) && seen.at(one.first) == one.second;
    });
}

std::vector<User> EventJournal::users() {
    store_users();
    std::vector<User> all;
    for_each_record(state.store, JournalObject::events, key::user,
                    [&](const auto& /*name*/, const auto& text) {
                        all.push_back(decode<User>(text));
                        return true;
                    });
    return all;
}

void EventJournal::erase_user(const std::string& name) {
    const std::scoped_lock lock(state.mutex);
    Writes writes;
    for (const auto& user : users()) {
        if (user.name == name) writes.erase.push_back(user_key(name, user.role));
    }
    if (writes.erase.empty()) return;
    state.writer.commit(JournalObject::events, writes);
    const std::scoped_lock memory(state.memory);
    for (const auto& erased : writes.erase) state.users_seen.erase(erased);
}

}  // namespace poolshift
