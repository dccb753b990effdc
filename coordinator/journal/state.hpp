#pragma once

// The parts of the journal share this state. Nothing outside this folder includes it.

#include <condition_variable>
#include <mutex>
#include <set>

#include "coordinator/journal/moves.hpp"
#include "coordinator/journal/stored.hpp"
#include "coordinator/records/events.hpp"
#include "coordinator/records/host_record.hpp"

namespace poolshift {

/// Holds all of the RADOS object `journal`. Nothing in it grows with the history.
struct LiveRecords {
    FleetLevel levels{};
    FleetRecord fleet{};
    std::optional<trust::Authority> authority{};
    std::map<std::string, Member> members{};
    Unfinished jobs{};
    std::map<std::string, Notice> notices{};
};

LiveRecords load_live_records(Store& store);

struct AbsenceRecords {
    std::map<std::string, HostRecord> hosts{};
    std::map<std::string, MissedMove> missed{};
    /// This counts the moves that each host has missed.
    std::map<std::string, std::size_t> counts{};

    /// Drops the move instead if it has no hosts left.
    void put(const MissedMove& move);
};

struct JournalState {
    /// Writes the records and what follows from them: the history, the batch's counts, and notices.
    void write_jobs(const std::vector<MoveRecord>& moves, std::optional<BatchRecord> batch = {},
                    const std::vector<BatchEntry>& entries = {});

    Store& store;
    JournalWriter writer;
    LiveRecords live;
    /// A writer holds `mutex` throughout, and takes `memory` only once RADOS has answered. A reader
    /// takes `memory` alone, so it never waits behind the writers, and must not write under it.
    std::recursive_mutex mutex{};
    std::recursive_mutex memory{};
    std::condition_variable_any jobs_changed{};
    /// This maps each source and each destination to its move.
    std::map<ImageSpec, std::string> images{};
    Tally tally{};
    std::uint64_t last_id = 0;
    std::atomic<std::uint64_t> changes_for_agents = 0;
    std::atomic<bool> notifying = false;
    std::mutex retired_mutex{};
    bool retired_loaded = false;
    RetiredIndex retired{};
    std::atomic<bool> absences_loaded = false;
    AbsenceRecords absences{};
    /// These moves may have versions stored. Those of earlier leaders are added once.
    std::set<std::string> have_versions{};
    bool versions_listed = false;
    /// These have the keys of the users' records. The first holds when each certificate expires.
    std::map<std::string, Time> users_seen{};
    std::map<std::string, User> users_to_store{};
};

}  // namespace poolshift
