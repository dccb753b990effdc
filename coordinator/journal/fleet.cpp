// The part of the journal about the fleet itself.

#include <fmt/core.h>

#include <thread>

#include "coordinator/journal/journal.hpp"

namespace poolshift {

std::set<std::string> sharing_a_host(const Live& live, const std::string& member) {
    const auto host_of = [](const Member& one) {
        return std::string_view(one.url).substr(0, one.url.rfind(':'));
    };
    const auto own = live.members.find(member);
    std::set<std::string> names;
    if (own == live.members.end()) return names;
    for (const auto& [name, other] : live.members) {
        if (host_of(other) == host_of(own->second)) names.insert(name);
    }
    return names;
}

std::vector<Member> Journal::members() const {
    const std::scoped_lock lock(mutex_);
    std::vector<Member> all;
    for (const auto& [name, member] : live_.members) all.push_back(member);
    return all;
}

std::optional<Member> Journal::member(const std::string& name) const {
    const std::scoped_lock lock(mutex_);
    const auto found = live_.members.find(name);
    return found == live_.members.end() ? std::nullopt : std::optional(found->second);
}

void Journal::put_member(const Member& member) {
    const std::scoped_lock lock(mutex_);
    if (this->member(member.name) == member) return;
    require_level(live_.levels, member.levels(),
                  fmt::format("{} ({})", member.name, member.version));
    ledger_.commit(Book::journal, {{{key::member + member.name, encode(member)}}});
    live_.members[member.name] = member;
}

void Journal::erase_member(const std::string& name,
                           const std::function<void(FleetRecord&)>& change) {
    const std::scoped_lock lock(mutex_);
    auto fleet = live_.fleet;
    change(fleet);
    ledger_.commit(Book::journal, {{{key::fleet, encode(fleet)}}, {key::member + name}});
    live_.members.erase(name);
    live_.fleet = std::move(fleet);
    ++news_;
}

void Journal::modify_fleet(const std::function<void(FleetRecord&)>& change) {
    const std::scoped_lock lock(mutex_);
    auto fleet = live_.fleet;
    change(fleet);
    if (fleet == live_.fleet) return;
    ledger_.commit(Book::journal, {{{key::fleet, encode(fleet)}}});
    live_.fleet = std::move(fleet);
    ++news_;
}

void Journal::put_authority(const trust::Authority& authority) {
    const std::scoped_lock lock(mutex_);
    ledger_.commit(Book::journal, {{{key::authority, encode(authority)}}});
}

void Journal::change_levels(const std::function<FleetLevel(const Live&)>& rule, Time now) {
    const std::scoped_lock lock(mutex_);
    auto next = rule(live_);
    if (next == live_.levels && next.generation != 0) return;
    // From the clock, so that it still grows after the journal is restored or made anew.
    next.generation =
        std::max(live_.levels.generation + 1, std::uint64_t(now.time_since_epoch().count()));
    // Stored before this process writes or says anything at the new level. The record itself is
    // of the old one, until it is rewritten with the others.
    ledger_.commit(Book::journal, {{{key::level, encode(StoredLevel{next})}}});
    live_.levels = next;
    adopt_level(next);
    ledger_.commit(Book::journal, {{{key::level, encode(StoredLevel{next})}}});
    ++news_;
}

void Journal::rewrite_records() {
    constexpr std::size_t page = 200;
    for (const auto book : all_books) {
        std::string position;
        for (std::size_t seen = page; seen == page;) {
            // The lock is not fair, and the lease's renewal needs it too.
            std::this_thread::sleep_for(Millis(1));
            // Held from the read to the write, which would otherwise undo a change between them.
            const std::scoped_lock lock(mutex_);
            Writes writes;
            seen = 0;
            const auto rewrite = [&](const std::string& name, const std::string& text) {
                check_record(book, name, text);
                if (auto next = relevel(text); next != text) writes.set[name] = std::move(next);
                position = name;
                return ++seen < page;
            };
            for_each_record(store_, book, "", rewrite, position, page);
            if (!writes.set.empty()) ledger_.commit(book, std::move(writes));
        }
    }
}

}  // namespace poolshift
