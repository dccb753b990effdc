#include "coordinator/journal/hosts.hpp"

#include <algorithm>

#include "coordinator/journal/state.hpp"

namespace poolshift {
namespace {

constexpr std::size_t written_at_a_time = 500;

/// The result's fields are read under `memory`, and changed under both locks.
AbsenceRecords& loaded(JournalState& state) {
    if (state.absences_loaded) return state.absences;
    const std::scoped_lock lock(state.mutex);
    if (state.absences_loaded) return state.absences;
    AbsenceRecords read;
    for_each_record(state.store, JournalObject::history, key::host,
                    [&](const auto& name, const auto& text) {
                        read.hosts[name.substr(key::host.size())] = decode<HostRecord>(text);
                        return true;
                    });
    for_each_record(state.store, JournalObject::history, key::missed,
                    [&](const auto& /*name*/, const auto& text) {
                        read.put(decode<MissedMove>(text));
                        return true;
                    });
    state.absences = std::move(read);
    state.absences_loaded = true;
    return state.absences;
}

}  // namespace

void AbsenceRecords::put(const MissedMove& move) {
    for (const auto& host : missed[move.move].hosts) {
        if (--counts[host] == 0) counts.erase(host);
    }
    for (const auto& host : move.hosts) ++counts[host];
    missed[move.move] = move;
    if (move.hosts.empty()) missed.erase(move.move);
}

std::optional<HostRecord> HostJournal::get(const std::string& host) const {
    const auto& hosts = loaded(state).hosts;
    const std::scoped_lock lock(state.memory);
    const auto found = hosts.find(host);
    if (found == hosts.end()) return std::nullopt;
    return found->second;
}

void HostJournal::modify(const std::string& host, const std::function<void(HostRecord&)>& change) {
    const std::scoped_lock lock(state.mutex);
    if (!state.live.members.contains(host)) return;
    const auto before = get(host);
    auto record = before.value_or(HostRecord{host});
    change(record);
    if (record == before || record.seen.at == Time()) return;
    state.writer.commit(JournalObject::history, {{{key::host + host, encode(record)}}});
    const std::scoped_lock memory(state.memory);
    state.absences.hosts[host] = std::move(record);
}

void HostJournal::forget(const std::string& host) {
    note_learned(host, missed_by(host));
    const std::scoped_lock lock(state.mutex);
    state.writer.commit(JournalObject::history, {.erase = {key::host + host}});
    const std::scoped_lock memory(state.memory);
    state.absences.hosts.erase(host);
}

void HostJournal::put_missed(const MissedMove& move) {
    auto& records = loaded(state);
    const std::scoped_lock lock(state.mutex);
    state.writer.commit(JournalObject::history, {{{key::missed + move.move, encode(move)}}});
    const std::scoped_lock memory(state.memory);
    records.put(move);
}

std::vector<MissedMove> HostJournal::missed_by(const std::string& host) const {
    const auto& records = loaded(state);
    const std::scoped_lock lock(state.memory);
    std::vector<MissedMove> found;
    if (!records.counts.contains(host)) return found;
    for (const auto& [id, move] : records.missed) {
        if (std::ranges::count(move.hosts, host) > 0) found.push_back(move);
    }
    return found;
}

std::map<std::string, std::size_t> HostJournal::count_missed() const {
    const auto& records = loaded(state);
    const std::scoped_lock lock(state.memory);
    return records.counts;
}

void HostJournal::note_learned(const std::string& host, const std::vector<MissedMove>& moves) {
    auto& records = loaded(state);
    for (auto next = moves.begin(); next != moves.end();) {
        const std::scoped_lock lock(state.mutex);
        Writes writes;
        std::vector<MissedMove> changed;
        for (; next != moves.end() && changed.size() < written_at_a_time; ++next) {
            const auto found = records.missed.find(next->move);
            if (found == records.missed.end()) continue;
            auto& move = changed.emplace_back(found->second);
            std::erase(move.hosts, host);
            if (move.hosts.empty()) writes.erase.push_back(key::missed + move.move);
            if (!move.hosts.empty()) writes.set[key::missed + move.move] = encode(move);
        }
        state.writer.commit(JournalObject::history, std::move(writes));
        const std::scoped_lock memory(state.memory);
        for (const auto& move : changed) records.put(move);
    }
}

}  // namespace poolshift
