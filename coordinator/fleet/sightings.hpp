#pragma once

#include <mutex>

#include "coordinator/journal/hosts.hpp"

namespace poolshift {

/// A host is absent if the last call to it failed.
enum class Presence { present, absent };

/// Keeps each host's sighting in the journal up to date, and knows which hosts do not answer. Any
/// number of threads may use it.
class Sightings {
public:
    Sightings(HostJournal journal, Clock& clock) : journal_(journal), clock_(clock) {}

    /// Takes a host's answer or its failure. To a failure it adds what was last seen.
    void note(HostReport& report, const std::vector<std::string>& paths, Time asked);
    /// Returns a report for a host that is not worth waiting for: its last failure was slow to
    /// come, and it was not seen with any of the paths.
    std::optional<HostReport> presumed(const std::string& host,
                                       const std::vector<std::string>& paths) const;
    bool is_slow_to_fail(const std::string& host) const;

    bool is_due(const std::string& host, Presence presence, Millis interval) const;
    /// Returns when the host last listed all of its domains.
    std::optional<Time> listed_at(const std::string& host) const;
    /// See Hosts::awaited_paths.
    std::map<std::string, Problem> awaited_paths() const;
    void forget(const std::string& host);

private:
    struct Contact {
        /// The host was last asked for all of its domains at `tried`, and last answered a question
        /// of that kind that was sent at `listed`.
        Time tried{};
        Time listed{};
        /// The latest call that has ended was sent at this time.
        Time asked{};
        std::optional<Problem> failure{};
        bool slow = false;
        /// Answers about single paths showed these disks at these times. A full inventory that was
        /// asked for earlier may lack them.
        std::map<SeenDisk, Time> seen_by_path{};
    };

    void note_list(HostRecord& record, std::set<SeenDisk> disks, Time asked);

    HostJournal journal_;
    Clock& clock_;
    /// This lock is taken after the journal's.
    mutable std::mutex mutex_;
    std::map<std::string, Contact> contacts_;
};

}  // namespace poolshift
