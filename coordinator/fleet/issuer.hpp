#pragma once

#include <filesystem>
#include <functional>

#include "coordinator/journal/fleet.hpp"
#include "coordinator/records/fleet.hpp"

namespace poolshift {

/// The fleet's certificate authority, as one coordinator has it. The journal has its certificate,
/// and each coordinator keeps its key in `folder`.
struct Issuer {
    FleetJournal& journal;
    std::filesystem::path folder;

    /// Gives it as the journal has it. Throws `no-authority` if the fleet has none of its own.
    trust::Authority stored() const;
    /// Also throws `no-authority-key`.
    trust::Authority with_key() const;
    /// `make` runs under the journal's lock. A new key is on this disk before the journal needs it.
    void change(const std::function<trust::Authority()>& make) const;

    /// Takes a standby's key if the leader lacks its own, and returns the key.
    AuthorityKey exchange(const AuthorityKey& offered) const;
    /// Takes the key out of the journal after `finalize`, and puts it back for a downgrade.
    void follow_level() const;
};

/// Whether the journal has the key if the fleet's level needs it there, and lacks it otherwise.
bool key_follows_level(const FleetJournal& journal);

}  // namespace poolshift
