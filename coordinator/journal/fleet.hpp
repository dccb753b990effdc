#pragma once

#include <functional>
#include <set>

#include "coordinator/journal/part.hpp"
#include "coordinator/journal/records.hpp"
#include "poolshift/trust/trust.hpp"

namespace poolshift {

struct FleetJournal : JournalPart {
    std::vector<Member> members() const;
    std::size_t count_members() const;
    std::optional<Member> member(const std::string& name) const;
    /// Returns the member and the others at its address. One package upgrade restarts them all.
    std::set<std::string> sharing_a_host(const std::string& name) const;
    /// Throws if the member cannot run at the fleet's level, or if `admit` throws.
    void put_member(const Member& member, const std::function<void()>& admit = [] {});
    /// Erases the member and applies `change` in one write.
    void erase_member(const std::string& name, const std::function<void(FleetRecord&)>& change);

    std::uint64_t bandwidth() const;
    std::optional<Rollout> rollout() const;
    std::vector<Revocation> revoked() const;
    std::set<std::string> in_maintenance() const;
    void modify(const std::function<void(FleetRecord&)>& change);

    std::optional<trust::Authority> authority() const;
    /// `make` runs under the journal's lock.
    void put_authority(const std::function<trust::Authority()>& make);
};

struct LevelJournal : JournalPart {
    FleetLevel get() const;
    void change(const std::function<FleetLevel(const FleetLevel&)>& rule, Time now);
    /// Rewrites each record that is not at the level being written.
    void rewrite_records();
};

}  // namespace poolshift
