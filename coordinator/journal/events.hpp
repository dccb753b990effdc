#pragma once

#include "coordinator/journal/part.hpp"
#include "coordinator/records/events.hpp"

namespace poolshift {

/// Keeps who has asked for what, and who may ask.
struct EventJournal : JournalPart {
    /// Replaces any event of the same id.
    void put(const LoggedEvent& event);
    /// Returns the events from `since` on that are older than the id `after`, newest first.
    std::vector<LoggedEvent> list(const std::string& after, Time since, std::size_t limit) const;
    void prune(Time before);

    /// Only notes the user in memory, so that no request waits for Ceph.
    void saw(const Peer& peer);
    /// Stores the users that were seen with a new certificate.
    void store_users();
    std::vector<User> users();
    void erase_user(const std::string& name);
};

}  // namespace poolshift
