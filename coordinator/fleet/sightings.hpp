#pragma once

#include <mutex>

#include "coordinator/journal/hosts.hpp"

namespace poolshift {

/// By its last answer.
enum class Presence { present, absent };

/// Keeps the journal's inventory of each host up to date, and knows which hosts do not answer. For
/// any number of threads.
class Sightings {
public:
    Sightings(HostJournal journal, Clock& clock) : journal_(journal), clock_(clock) {}

    /// Takes a host's answer or its failure. To a failure it adds what was last seen.
    void note(HostReport& report, const std::vector<std::string>& paths, Time asked);
    /// The report of a host that is not worth waiting for: its last failure was slow to come, and
    /// it was not seen with any of the paths.
    std::optional<HostReport> presumed(const std::string& host,
                                       const std::vector<std::string>& paths) const;
    bool is_slow_to_fail(const std::string& host) const;

    bool is_due(const std::string& host, Presence presence, Millis interval) const;
    /// When it last listed all of its domains.
    std::optional<Time> listed_at(const std::string& host) const;
    /// As in Hosts.
    std::map<std::string, Problem> awaited_paths() const;
    void forget(const std::string& host);

private:
    struct Contact {
        /// When it was last asked for all of its domains, and the last such time that it answered.
        Time tried{};
        Time listed{};
        /// Of the latest question whose answer has come.
        Time asked{};
        std::optional<Problem> failure{};
        bool slow = false;
        /// What answers about some paths have shown, and when. A list that was asked for earlier
        /// may lack it.
        std::map<SeenDisk, Time> glimpsed{};
    };

    void note_list(HostRecord& record, std::set<SeenDisk> disks, Time asked);

    HostJournal journal_;
    Clock& clock_;
    /// Taken after the journal's.
    mutable std::mutex mutex_;
    std::map<std::string, Contact> contacts_;
};

}  // namespace poolshift
