#include "coordinator/fleet/sightings.hpp"

#include "coordinator/fleet/absence.hpp"

namespace poolshift {
namespace {

/// An inventory that has not changed is written this often, and when its host fails.
constexpr Millis rewrite_after = std::chrono::minutes(15);
constexpr Millis slow_failure = std::chrono::seconds(2);

std::set<SeenDisk> disks_in(const HostReport& report) {
    std::set<SeenDisk> disks;
    for (const auto& domain : report.domains) {
        for (const auto& disk : domain.disks) {
            for (const auto& source : disk.all_sources())
                disks.insert(
                    {source.path, domain.name, domain.uuid, disk.definition == Definition::live});
        }
    }
    return disks;
}

}  // namespace

void Sightings::note(HostReport& report, const std::vector<std::string>& paths, Time asked) {
    report.last_seen.reset();
    auto disks = disks_in(report);
    std::unique_lock lock(mutex_);
    auto& contact = contacts_[report.host];
    const bool newly_failed = report.failure && !contact.failure;
    if (paths.empty()) contact.tried = clock_.now();
    if (asked >= contact.asked) {
        contact.asked = asked;
        contact.failure = report.failure;
        contact.slow = report.failure && clock_.now() - asked >= slow_failure;
    }
    for (const auto& disk : disks) {
        if (!paths.empty()) contact.seen_by_path[disk] = clock_.now();
    }
    const auto listed = contact.listed;
    lock.unlock();

    if (newly_failed) {
        journal_.modify(report.host, [&](HostRecord& record) {
            if (record.seen.at != Time()) record.seen.at = std::max(record.seen.at, listed);
        });
    } else if (!report.failure && paths.empty()) {
        journal_.modify(report.host,
                        [&](HostRecord& record) { note_list(record, std::move(disks), asked); });
    } else if (!disks.empty()) {
        journal_.modify(report.host, [&](HostRecord& record) {
            disks.insert(record.seen.disks.begin(), record.seen.disks.end());
            record.seen.disks.assign(disks.begin(), disks.end());
        });
    }
    if (const auto record = report.failure ? journal_.get(report.host) : std::nullopt)
        keep_paths(paths, report.last_seen.emplace(record->seen));
}

void Sightings::note_list(HostRecord& record, std::set<SeenDisk> disks, Time asked) {
    const std::scoped_lock lock(mutex_);
    auto& contact = contacts_[record.host];
    if (asked < contact.listed) return;
    contact.listed = asked;
    std::erase_if(contact.seen_by_path, [&](const auto& one) { return one.second < asked; });
    for (const auto& [disk, at] : contact.seen_by_path) disks.insert(disk);
    const std::vector listed(disks.begin(), disks.end());
    if (listed != record.seen.disks || asked - record.seen.at > rewrite_after)
        record.seen = {asked, listed};
}

bool Sightings::is_slow_to_fail(const std::string& host) const {
    std::unique_lock lock(mutex_);
    const auto contact = contacts_.find(host);
    const bool slow = contact != contacts_.end() && contact->second.slow;
    lock.unlock();
    // A host with no stored inventory is always asked, since every move waits for it.
    return slow && journal_.get(host);
}

std::optional<HostReport> Sightings::presumed(const std::string& host,
                                              const std::vector<std::string>& paths) const {
    auto record = !paths.empty() && is_slow_to_fail(host) ? journal_.get(host) : std::nullopt;
    if (!record) return std::nullopt;
    keep_paths(paths, record->seen);
    const std::scoped_lock lock(mutex_);
    const auto contact = contacts_.find(host);
    if (!record->seen.disks.empty() || contact == contacts_.end() || !contact->second.failure)
        return std::nullopt;
    return HostReport{.host = host, .failure = contact->second.failure, .last_seen = record->seen};
}

bool Sightings::is_due(const std::string& host, Presence presence, Millis interval) const {
    const std::scoped_lock lock(mutex_);
    const auto contact = contacts_.find(host);
    if (contact == contacts_.end()) return presence == Presence::present;
    return contact->second.failure.has_value() == (presence == Presence::absent) &&
           clock_.now() - contact->second.tried >= interval;
}

std::optional<Time> Sightings::listed_at(const std::string& host) const {
    const auto record = journal_.get(host);
    if (!record) return std::nullopt;
    const std::scoped_lock lock(mutex_);
    const auto contact = contacts_.find(host);
    return std::max(record->seen.at, contact == contacts_.end() ? Time() : contact->second.listed);
}

std::map<std::string, Problem> Sightings::awaited_paths() const {
    std::vector<std::string> absent;
    std::unique_lock lock(mutex_);
    for (const auto& [host, contact] : contacts_) {
        if (contact.failure) absent.push_back(host);
    }
    lock.unlock();
    std::map<std::string, Problem> paths;
    for (const auto& host : absent) {
        const auto seen = journal_.get(host).value_or(HostRecord{}).seen;
        for (const auto& disk : seen.disks) {
            if (!paths.contains(disk.path)) paths[disk.path] = awaiting(host, disk, seen.at);
        }
    }
    return paths;
}

void Sightings::forget(const std::string& host) {
    journal_.forget(host);
    const std::scoped_lock lock(mutex_);
    contacts_.erase(host);
}

}  // namespace poolshift
