#pragma once

// This is the move's state machine. It does no I/O: given the record and what was observed, it
// returns the record to journal and the one thing to do next. Recovery is the same call.

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "coordinator/records/move_record.hpp"
#include "poolshift/cutover/claim.hpp"
#include "poolshift/model/storage/writer.hpp"

namespace poolshift {

struct ImageView {
    /// This is empty if the image does not exist.
    std::optional<ImageInfo> info{};
    Naming naming = Naming::neither;
    std::vector<std::string> watchers{};
};

/// Describes the passes over the source's head that this worker has made.
struct Passes {
    int count = 0;
    /// These two times leave out the sweep, which no later pass makes shorter.
    Millis last{};
    Millis before_last{};
    Time ended{};
    /// The last pass had to compare this many objects.
    std::uint64_t objects = 0;
    Millis sweep{};
};

/// Holds the free bytes of the two pools.
struct Room {
    std::uint64_t source = 0;
    std::uint64_t destination = 0;
};

/// The optional parts are costly, and are observed only when a decision asks for them. If Ceph
/// cannot be asked there is no view at all.
struct MoveView {
    ClusterMap clusters{};
    ImageView source{};
    ImageView destination{};
    /// Some other image has the destination's name.
    bool name_taken = false;
    /// These watch the latest attempt's overlay. The value is unset if there is no overlay.
    std::optional<std::vector<std::string>> overlay_watchers{};

    /// The attempt's claim is read only if the coordinator leads it or the record is from a backup.
    std::optional<Claim> claim{};

    Passes passes{};
    /// This worker has made the destination an empty qcow2 disk.
    bool formatted = false;

    std::optional<std::vector<HostReport>> hosts{};
    /// These two are observed with `hosts`, and the lock's owners only if a host cannot be asked.
    std::vector<Revocation> removed_hosts{};
    std::vector<std::string> source_lock_owners{};
    /// This is observed with `hosts`, while the move is catching up.
    std::optional<Problem> source_unfit{};
    /// These two are observed after `hosts`, for a clone that follows its parent. The source's
    /// watchers are notified that its header has changed, once it has the new parent.
    std::vector<Descendant> descendants{};
    std::vector<std::string> silent_watchers{};
    /// See `Copies::change_ages`.
    std::optional<std::vector<Millis>> change_ages{};
    std::optional<Room> room{};
    /// This is the source's version digest now. The proof compares it with the attempt's.
    std::optional<std::string> source_digest{};
};

BOOST_DEFINE_ENUM_CLASS(
    Action,
    /// Adds the hosts' inventories to the view. After each `observe_*`, the move decides again.
    observe_hosts,
    /// Adds to the view how long ago each changed object was written.
    observe_changes,
    /// Adds the free space of both pools to the view.
    observe_room,
    /// Adds the digest of the source's versions to the view.
    observe_digest,
    /// Journals the changed record, and does nothing else.
    note,
    /// Sleeps for up to a second.
    wait,
    /// Gives up the move's worker, until the scheduler starts another.
    park,
    /// Checks the request again, and settles its route.
    plan,
    /// Makes the copy under its staging name.
    create_destination,
    /// In an undo, takes the retired source out of the trash to serve as the copy.
    reclaim_source,
    /// In an undo that backs out, rolls the retired source back and trashes it again.
    return_source,
    /// Gives the copy the source's size, for a mirror.
    resize_destination,
    /// Gives the copy the source's image-meta and snapshot limit.
    configure_destination,
    /// Takes the copy's snapshot, once its head equals that snapshot of the source.
    replay_snapshot,
    /// Gives a snapshot of the copy another name or protection.
    relabel_snapshot,
    /// Removes a snapshot of the copy that the source no longer has, or that an undo made.
    remove_destination_snapshot,
    /// Removes a snapshot that version 0.1 took of the source.
    remove_work_snapshot,
    /// Makes the copy's head equal to a snapshot of the source.
    copy,
    /// Makes one pass over the source's head, which may be changing.
    copy_head,
    /// Makes the copy an empty qcow2 disk, for a mirror.
    format_destination,
    /// Compares the two heads, which stand still.
    compare,
    /// Makes the image that will take the guest's writes during the cutover.
    create_overlay,
    /// Writes the attempt's claim into the source's header.
    create_claim,
    /// Notes this worker's connections in the claim, so that a rescuer can blocklist them.
    hold_claim,
    /// Sends the attempt to the guest's agent, and takes its status.
    ask_agent,
    /// Sends the attempt to the agent of each guest that reads a shared image.
    ask_readers,
    /// Takes the source's name away.
    fence_source,
    /// Makes the last pass, over the fenced source.
    copy_final,
    /// Gives the copy its final name.
    publish_destination,
    /// Gives the image that has the data its name, and closes the claim.
    end_cutover,
    /// Has the agents change each definition that names the source.
    repoint,
    /// Journals a reconnect for the hosts that could not be asked, which learn of it on their
    /// return.
    note_missed,
    /// Gives a clone the copy of its parent, or has it planned again as a copy if that is not safe.
    change_parent,
    /// Has a clone that still has its old parent planned again as a copy.
    give_up_following,
    /// Takes a clone off the children of the parent that it does not have.
    release_parent,
    /// Compares the copy that Glance has made, and notes it as equal.
    prove_copy,
    /// Removes an overlay whose writes are all in an image that is kept.
    remove_overlay,
    /// Journals the source as retired, and removes its tombstone.
    retire_source,
    /// Moves the retired source to Ceph's trash.
    trash_source,
    /// Locks the trashed source against a guest on a host that could not be asked.
    lock_source,
    /// Trashes the copy and the overlay of a volume whose source someone has removed.
    trash_remains,
    /// Removes the copy of a move that backs out.
    remove_destination)

struct Decision {
    /// The record states the intent, and is journalled before the action.
    MoveRecord record{};
    Action action = Action::note;
    /// Only the actions on a snapshot use these two.
    Snapshot snapshot{};
    StaleLock lock = StaleLock::leave;
};

/// A permit says what the scheduler allows a move just now.
struct Permit {
    bool copy = true;
    bool cut_over = true;
    /// These hosts are being upgraded, or are in maintenance.
    std::set<std::string> held_hosts{};
    /// `sharers` moves share this bandwidth. Zero means no limit.
    std::uint64_t fleet_bandwidth = 0;
    std::size_t sharers = 1;
    /// This is the move's share of its batch's bandwidth. Zero means no limit.
    std::uint64_t batch_share = 0;
    /// The fleet writes this level.
    int level = 3;
    /// These moves are of the guest's other disks, which are to be switched with this one.
    std::vector<std::string> together{};
    /// The scheduler holds the move until a host returns, so the move can park meanwhile.
    bool awaits_host = false;
    /// These are the parties to a hand-over that asks first.
    std::set<std::string> parties{};
};

struct MoveContext {
    Time now{};
    /// A move that has waited this long needs attention.
    Millis patience{};
    Permit permit{};
    Millis max_overlay_time{};
};

/// Returns false if the next decision follows from the record alone, so Ceph need not be asked.
bool needs_view(const MoveRecord& record);
Decision decide(const MoveRecord& record, const MoveView& view, const MoveContext& context);
/// Decides what to do when observing or acting has failed.
Decision decide_after(const Error& error, const MoveRecord& record, const MoveContext& context);

}  // namespace poolshift
