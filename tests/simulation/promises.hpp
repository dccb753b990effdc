#pragma once

#include "coordinator/journal/journal.hpp"
#include "poolshift/cutover/claim.hpp"
#include "tests/fakes/fake_host.hpp"

namespace poolshift::testing {

/// What has been done to the guest and its host.
struct Meddling {
    bool qemu_ended = false;
    bool filled_pool = false;
    bool clocks_disagree = false;
    bool aborted_job = false;
    bool killed_libvirtd = false;
    bool renamed_own_image = false;
};

/// What the guest and its owner have been told about one disk, to judge the fakes' state by.
struct Promises {
    FakeCeph& ceph;
    FakeHost& host;
    std::size_t disk;
    std::string move;
    ImageSpec source;
    ImageSpec destination;
    std::string source_id{};
    Blocks acknowledged{};
    /// Of the retired source, if the move is an undo.
    std::string reused_id{};
    bool snapshots_changed = false;
    /// What that source was before the undo.
    FakeImage reused{};
    /// Something has happened that can leave Ceph with no sign of where the guest wrote last.
    bool in_doubt = false;
    /// The host of another guest that reads the image.
    FakeHost* reader = nullptr;
    /// The guest's first QEMU ran before the move began.
    bool was_open = false;

    std::optional<Claim> claim() const;
    /// Puts an older copy of the disk into the destination's trash, and returns the move's id.
    std::string retire_older_copy(Journal& journal);
    /// In a move in place, no missing name stops a guest whose definition is stale.
    bool only_the_guard_prevents_a_start() const;
    void note_write();
    /// After every step.
    void note_claim();
    /// Just before it ends.
    void note_qemus_end(bool clean);
    /// Must hold after every step.
    void check_always() const;
    /// Someone's snapshot has yet to be committed.
    bool awaits_neighbour() const;
    /// For a moment at which the guest runs, and its agent is dead.
    void check_name_is_not_stale() const;
    void check_ended(const Journal& journal, bool should_be_paused, Meddling meddled) const;
    /// For a move that needs attention: there must be a cause that only an operator can weigh.
    void check_needs_judgement(const MoveRecord& record, Meddling meddled) const;
};

}  // namespace poolshift::testing
