#include "coordinator/journal/fleet.hpp"

#include <fmt/core.h>

#include <thread>

#include "coordinator/journal/state.hpp"

namespace poolshift {

void FleetRecord::set_maintenance(const std::string& host, bool wanted) {
    auto hosts = maintenance.value_or(std::vector<std::string>());
    std::erase(hosts, host);
    if (wanted) hosts.push_back(host);
    maintenance = hosts.empty() ? std::nullopt : std::optional(std::move(hosts));
}

std::vector<Member> FleetJournal::members() const {
    const std::scoped_lock lock(state.memory);
    std::vector<Member> all;
    for (const auto& [name, member] : state.live.members) all.push_back(member);
    return all;
}

std::size_t FleetJournal::count_members() const {
    const std::scoped_lock lock(state.memory);
    return state.live.members.size();
}

std::optional<Member> FleetJournal::member(const std::string& name) const {
    const std::scoped_lock lock(state.memory);
    const auto found = state.live.members.find(name);
    return found == state.live.members.end() ? std::nullopt : std::optional(found->second);
}

std::set<std::string> FleetJournal::sharing_a_host(const std::string& name) const {
    const std::scoped_lock lock(state.memory);
    const auto host_of = [](const Member& one) {
        return std::string_view(one.url).substr(0, one.url.rfind(':'));
    };
    const auto own = state.live.members.find(name);
    std::set<std::string> names;
    if (own == state.live.members.end()) return names;
    for (const auto& [key, other] : state.live.members) {
        if (host_of(other) == host_of(own->second)) names.insert(other.name);
    }
    return names;
}

void FleetJournal::put_member(const Member& member, const std::function<void()>& admit) {
    // The usual heartbeat changes nothing, and must be answered even while a write is stalled.
    if (this->member(member.name) == member) return admit();
    const std::scoped_lock lock(state.mutex);
    admit();
    require_level(state.live.levels, member.levels(),
                  fmt::format("{} ({})", member.name, member.version));
    state.writer.commit(JournalObject::journal, {{{key::member + member.name, encode(member)}}});
    const std::scoped_lock memory(state.memory);
    state.live.members[member.name] = member;
}

void FleetJournal::erase_member(const std::string& name,
                                const std::function<void(FleetRecord&)>& change) {
    const std::scoped_lock lock(state.mutex);
    auto fleet = state.live.fleet;
    change(fleet);
    state.writer.commit(JournalObject::journal,
                        {{{key::fleet, encode(fleet)}}, {key::member + name}});
    const std::scoped_lock memory(state.memory);
    state.live.members.erase(name);
    state.live.fleet = std::move(fleet);
    ++state.changes_for_agents;
}

std::uint64_t FleetJournal::bandwidth() const {
    const std::scoped_lock lock(state.memory);
    return state.live.fleet.bandwidth;
}

std::optional<Rollout> FleetJournal::rollout() const {
    const std::scoped_lock lock(state.memory);
    return state.live.fleet.rollout;
}

std::vector<Revocation> FleetJournal::revoked() const {
    const std::scoped_lock lock(state.memory);
    return state.live.fleet.revoked;
}

std::set<std::string> FleetJournal::in_maintenance() const {
    const std::scoped_lock lock(state.memory);
    const auto hosts = state.live.fleet.maintenance.value_or(std::vector<std::string>());
    return {hosts.begin(), hosts.end()};
}

void FleetJournal::modify(const std::function<void(FleetRecord&)>& change) {
    const std::scoped_lock lock(state.mutex);
    auto fleet = state.live.fleet;
    change(fleet);
    if (fleet == state.live.fleet) return;
    state.writer.commit(JournalObject::journal, {{{key::fleet, encode(fleet)}}});
    const std::scoped_lock memory(state.memory);
    state.live.fleet = std::move(fleet);
    ++state.changes_for_agents;
}

std::optional<trust::Authority> FleetJournal::authority() const {
    const std::scoped_lock lock(state.memory);
    return state.live.authority;
}

void FleetJournal::put_authority(const std::function<trust::Authority()>& make) {
    const std::scoped_lock lock(state.mutex);
    auto authority = make();
    state.writer.commit(JournalObject::journal, {{{key::authority, encode(authority)}}});
    const std::scoped_lock memory(state.memory);
    state.live.authority = std::move(authority);
}

FleetLevel LevelJournal::get() const {
    const std::scoped_lock lock(state.memory);
    return state.live.levels;
}

void LevelJournal::change(const std::function<FleetLevel(const FleetLevel&)>& rule, Time now) {
    const std::scoped_lock lock(state.mutex);
    auto next = rule(state.live.levels);
    if (next == state.live.levels && next.generation != 0) return;
    // The generation comes from the clock, so it still grows in a restored or new journal.
    next.generation =
        std::max(state.live.levels.generation + 1, std::uint64_t(now.time_since_epoch().count()));
    // The level is stored before this process writes or sends anything at the new level. The
    // level's own record is in the old format until it is rewritten with the others.
    state.writer.commit(JournalObject::journal, {{{key::level, encode(StoredLevel{next})}}});
    {
        const std::scoped_lock memory(state.memory);
        state.live.levels = next;
        adopt_level(next);
        ++state.changes_for_agents;
    }
    state.writer.commit(JournalObject::journal, {{{key::level, encode(StoredLevel{next})}}});
}

void LevelJournal::rewrite_records() {
    constexpr std::size_t page = 200;
    for (const auto object : journal_objects) {
        std::string position;
        for (std::size_t seen = page; seen == page;) {
            // The lock is not fair, and the lease's renewal needs it too.
            std::this_thread::sleep_for(Millis(1));
            // The lock is held from the read to the write, or the write could undo another change.
            const std::scoped_lock lock(state.mutex);
            Writes writes;
            seen = 0;
            const auto rewrite = [&](const std::string& name, const std::string& text) {
                check_record(object, name, text);
                if (auto next = relevel(text); next != text) writes.set[name] = std::move(next);
                position = name;
                return ++seen < page;
            };
            for_each_record(state.store, object, "", rewrite, position, page);
            if (!writes.set.empty()) state.writer.commit(object, writes);
        }
    }
}

}  // namespace poolshift
