#pragma once

// The candidates are the images among which an operator chooses: see choice.hpp.

#include "coordinator/move/recover/choice.hpp"
#include "poolshift/model/storage/storage.hpp"

namespace poolshift {

/// A candidate is one of a move's images. It is called `spec` while in use, and else `aside`.
struct Candidate {
    Kept role = Kept::source;
    ImageRef image{};
    ImageSpec spec{};
    std::string aside{};
};

/// Holds the images, the claim and the hosts' reports as they were at construction.
struct Candidates {
    Candidates(const Recovery& recovery, const MoveRecord& of, Kept chosen);

    Naming naming(const Candidate& one) const;
    /// Returns false for an image that someone has renamed or trashed, which is left alone.
    bool is_there(const Candidate& one) const { return naming(one) != Naming::neither; }
    /// Returns the definitions that name `other`, and have to name the kept image instead.
    std::vector<Attachment> users(const Candidate& other) const;

    Storage& storage;
    const MoveRecord& move;
    Kept choice;
    ClusterMap clusters;
    std::optional<StoredClaim> claim;
    /// If the overlay is chosen, this is the source.
    Candidate kept;
    std::optional<Candidate> overlay;
    /// The overlay comes first, since a definition that names it has the source below it.
    std::vector<Candidate> others;
    std::vector<HostReport> hosts;
};

/// Throws if the images or the definitions rule the choice out. A rescue would not change that.
void check_candidates(const Candidates& all, const MoveJournal& journal);
/// Throws if the guest's QEMU or its agent may still be at work.
void check_hosts(const Candidates& all);
/// Throws if an image that is to be trashed or merged into is open.
void require_closed(const Candidates& all);

}  // namespace poolshift
