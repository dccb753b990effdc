#pragma once

#include <filesystem>
#include <functional>

#include "coordinator/journal/fleet.hpp"
#include "coordinator/records/fleet.hpp"

namespace poolshift {

/// This is one coordinator's view of the fleet's certificate authority. The journal has the
/// authority's certificate, and each coordinator keeps the key in `folder`.
struct Issuer {
    FleetJournal& journal;
    std::filesystem::path folder;

    /// Returns the journal's authority. Throws `no-authority` if the fleet has none of its own.
    trust::Authority stored() const;
    /// Returns the authority with its key. Throws `no-authority` or `no-authority-key`.
    trust::Authority with_key() const;
    /// `make` runs under the journal's lock. A new key is on this disk before the journal needs it.
    void change(const std::function<trust::Authority()>& make) const;

    /// Takes a standby's key if the leader lacks its own, and returns the key.
    AuthorityKey exchange(const AuthorityKey& offered) const;
    /// Takes the key out of the journal after `finalize`, and puts it back for a downgrade.
    void follow_level() const;
};

/// Returns whether the journal has the key exactly when the fleet's level needs it there.
bool key_follows_level(const FleetJournal& journal);

}  // namespace poolshift
