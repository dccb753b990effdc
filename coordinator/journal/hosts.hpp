#pragma once

#include <functional>
#include <set>

#include "coordinator/journal/part.hpp"
#include "coordinator/records/host_record.hpp"

namespace poolshift {

/// Keeps the hosts' sightings and missed moves. They are read when they are first needed, so that a
/// takeover does not wait for them.
struct HostJournal : JournalPart {
    /// Returns nothing if the host has never reported.
    std::optional<HostRecord> get(const std::string& host) const;
    /// A new host's record is stored only if `change` sets its `seen.at`.
    void modify(const std::string& host, const std::function<void(HostRecord&)>& change);
    /// Drops the host's sighting, and takes the host off its missed moves.
    void forget(const std::string& host);

    void put_missed(const MissedMove& move);
    /// Returns the oldest move first.
    std::vector<MissedMove> missed_by(const std::string& host) const;
    /// Returns the number of missed moves of each host that has any.
    std::map<std::string, std::size_t> count_missed() const;
    void note_learned(const std::string& host, const std::vector<MissedMove>& moves);
};

}  // namespace poolshift
