#pragma once

// The move's state machine. It does no I/O: given the record and what was observed, it returns
// the record to journal and the one thing to do next. Recovery is the same call.

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "coordinator/records/move_record.hpp"
#include "poolshift/model/claim.hpp"
#include "poolshift/model/storage/writer.hpp"

namespace poolshift {

struct ImageView {
    /// Nothing if the image does not exist.
    std::optional<ImageInfo> info{};
    Naming naming = Naming::neither;
    std::vector<std::string> watchers{};
};

/// The passes over the source's head that this worker has made.
struct Passes {
    int count = 0;
    Millis last{};
    Millis before_last{};
    Time ended{};
    /// Those that the last one had to look into.
    std::uint64_t objects = 0;
};

/// Free bytes in the two pools.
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
    /// Of the latest attempt's overlay; nothing if there is none.
    std::optional<std::vector<std::string>> overlay_watchers{};

    /// Of the present attempt, while the coordinator leads it or the record is from a backup.
    std::optional<Claim> claim{};

    Passes passes{};
    /// This worker has made the destination an empty qcow2 disk.
    bool formatted = false;

    std::optional<std::vector<HostReport>> hosts{};
    /// These two are observed with `hosts`, and the owners only if one of those cannot be asked.
    std::vector<Revocation> removed_hosts{};
    std::vector<std::string> source_lock_owners{};
    /// Observed with `hosts` until the cutover.
    std::optional<Problem> source_unfit{};
    /// As LiveCopies::change_ages.
    std::optional<std::vector<Millis>> change_ages{};
    std::optional<Room> room{};
    /// The digest that the attempt ended with, taken again now.
    std::optional<std::string> source_digest{};
};

/// - `note`: Only the record changes.
/// - `park`: The move gives up its worker, until the scheduler starts another.
BOOST_DEFINE_ENUM_CLASS(Action, observe_hosts, observe_changes, observe_room, observe_digest, note,
                        wait, park, plan, create_destination, reclaim_source, return_source,
                        resize_destination, configure_destination, replay_snapshot,
                        relabel_snapshot, remove_destination_snapshot, remove_work_snapshot, copy,
                        copy_head, format_destination, compare, create_overlay, create_claim,
                        hold_claim, ask_agent, ask_readers, fence_source, copy_final,
                        publish_destination, end_cutover, repoint, remove_overlay, retire_source,
                        trash_source, bar_source, trash_remains, remove_destination)

struct Decision {
    /// The intent: it is journalled before the action.
    MoveRecord record{};
    Action action = Action::note;
    /// For the actions on a snapshot.
    Snapshot snapshot{};
    StaleLock lock = StaleLock::leave;
};

/// What the scheduler allows a move just now.
struct Permit {
    bool copy = true;
    bool cut_over = true;
    /// These are being upgraded, or are in maintenance.
    std::set<std::string> held_hosts{};
    /// For all moves together, or zero; and how many they are.
    std::uint64_t fleet_bandwidth = 0;
    std::size_t sharers = 1;
    /// The one that the fleet writes.
    int level = 3;
    /// The moves of the guest's other disks, which are to be switched with this one.
    std::vector<std::string> together{};
    /// The scheduler holds the move until a host returns, so it need not keep its worker for that.
    bool awaits_host = false;
    /// Of a hand-over that asks first.
    std::set<std::string> parties{};
};

struct MoveContext {
    Time now{};
    /// How long a move may wait before it needs attention.
    Millis patience{};
    Permit permit{};
    Millis max_overlay_time{};
};

/// False where the next decision follows from the record alone, so that Ceph is not asked.
bool needs_view(const MoveRecord& record);
Decision decide(const MoveRecord& record, const MoveView& view, const MoveContext& context);
/// What to do when observing or acting has failed.
Decision decide_after(const Error& error, const MoveRecord& record, const MoveContext& context);

}  // namespace poolshift
