#pragma once

#include <functional>
#include <set>

#include "coordinator/journal/part.hpp"
#include "coordinator/records/host_record.hpp"

namespace poolshift {

/// The hosts' last inventories, and the moves that they have missed. They are read when they are
/// first needed, so that a takeover does not wait for them.
struct HostJournal : JournalPart {
    /// Nothing if it has never reported.
    std::optional<HostRecord> get(const std::string& host) const;
    /// The record of a host that has none has no time, and is not stored without one.
    void modify(const std::string& host, const std::function<void(HostRecord&)>& change);
    /// With all that it has missed.
    void forget(const std::string& host);

    void put_missed(const MissedMove& move);
    /// Oldest first.
    std::vector<MissedMove> missed_by(const std::string& host) const;
    /// For each host that has missed any, how many.
    std::map<std::string, std::size_t> count_missed() const;
    void note_learned(const std::string& host, const std::vector<MissedMove>& moves);
};

}  // namespace poolshift
