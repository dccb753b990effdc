#pragma once

#include <memory>

#include "coordinator/journal/batches.hpp"
#include "coordinator/journal/events.hpp"
#include "coordinator/journal/fleet.hpp"
#include "coordinator/journal/history.hpp"
#include "coordinator/journal/hosts.hpp"
#include "coordinator/journal/moves.hpp"
#include "coordinator/journal/notices.hpp"
#include "coordinator/journal/retired.hpp"
#include "coordinator/journal/stored.hpp"
#include "coordinator/journal/versions.hpp"

namespace poolshift {

/// Gives one leadership access to the journal. Code that needs only one part is given that part.
class Journal {
    std::unique_ptr<JournalState> state_;

public:
    /// Begins a new epoch. Throws, with nothing changed, if it cannot read a live record.
    Journal(Store& store, const Member& leader, Epoch at_least = 0);
    ~Journal();

    Epoch epoch() const;
    bool open() const;
    /// Throws, and closes the journal, if another leader has opened it.
    void require_latest();
    void close();
    /// Copies the journal into another store, and closes it here: see relocation.hpp. `last` is
    /// stored only there. Throws, with nothing lost, if that store has a journal.
    void move_to(Store& other, const Signpost& signpost, const LoggedEvent& last);
    /// Returns a count that grows with each change that agents must hear of.
    std::uint64_t changes_for_agents() const;

    MoveJournal moves{*state_};
    BatchJournal batches{*state_};
    History history{*state_};
    RetiredJournal retired{*state_};
    HostJournal hosts{*state_};
    Notices notices{*state_};
    FleetJournal fleet{*state_};
    LevelJournal levels{*state_};
    VersionJournal versions{*state_};
    EventJournal events{*state_};
};

}  // namespace poolshift
