#pragma once

// The API describes moves in these types. The fields are a contract with users' programs.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "coordinator/records/gaps.hpp"
#include "coordinator/records/hand_over.hpp"
#include "poolshift/model/messages.hpp"

namespace poolshift {

//  queued > planning > copying > catching-up > cutting-over > verifying > retiring > complete
//              |          |         |    ^         |
//              |          |         |    +---------+  (an attempt backed out)
//              +----------+---------+--------------+> backing-out > failed | cancelled
//
//  Any of them -> needs-attention -> the same again, on `retry`.
BOOST_DEFINE_ENUM_CLASS(MoveState, queued, planning, copying, catching_up, cutting_over, verifying,
                        retiring, complete, backing_out, failed, cancelled, needs_attention)

constexpr bool has_ended(MoveState state) {
    return state == MoveState::complete || state == MoveState::failed ||
           state == MoveState::cancelled;
}

/// Returns whether nothing more happens without an operator.
constexpr bool is_at_rest(MoveState state) {
    return has_ended(state) || state == MoveState::needs_attention;
}

BOOST_DEFINE_ENUM_CLASS(Verification, standard, full)

/// Says what a job does with its image. Only a move copies it.
/// - `reconnect`: Its guests get a new connection to it.
/// - `follow`: The clone gets the copy of its parent as its parent.
/// - `prove`: The copy that Glance has made in another cluster is compared with it.
BOOST_DEFINE_ENUM_CLASS(Work, move, reconnect, follow, prove)

struct MoveRequest {
    ImageSpec source{};
    /// A request has either `to` or `type`.
    std::optional<PoolSpec> to{};
    std::string type{};
    std::string name{};
    std::string data_pool{};
    bool flatten = false;
    std::optional<Method> method{};
    Millis max_pause_ms = std::chrono::seconds(1);
    /// The limit is in bytes a second. Zero means no limit.
    std::uint64_t bandwidth = 0;
    Verification verify = Verification::standard;
    /// An empty image of the same size may have the destination's name, and is replaced.
    bool adopt = false;
    /// These go into the guest's XML, instead of what the volume types or the cluster say.
    std::optional<Credentials> credentials{};
    std::vector<Monitor> monitors{};
    std::optional<HandOver> hand_over{};
    /// The operator will mend OpenStack's records by hand.
    bool behind_openstack = false;
    /// The operator will mend any manager's records by hand.
    std::optional<bool> behind_manager{};
    /// The move helps to empty a pool. A clone then follows its moved parent even if the clone
    /// stays in its pool, a clone that can have no parent is flattened, and the source's namespace
    /// is created in the destination's pool if it is missing.
    std::optional<bool> vacating{};
    /// Names the move to undo. It gives the source, and its retired source is the destination.
    std::optional<std::string> undo{};
    /// A clone stays a clone only if its parent's snapshot has this name and can be cloned again.
    /// Any other clone is flattened.
    std::optional<std::string> keep_parent{};
    /// The image stays as it is, and its guests get a new connection to it, with `credentials` and
    /// `monitors`. Such a request has neither `to` nor `type`.
    std::optional<bool> reconnect{};
    /// The destination exists, and is to be proved equal to the source, so that clones can use it.
    std::optional<bool> prove{};

    bool reconnects() const { return reconnect.value_or(false); }
    bool asks_first() const { return hand_over && hand_over->asks_first.value_or(false); }
    bool behind_any() const { return behind_manager.value_or(false); }
    bool vacates() const { return vacating.value_or(false); }
};
POOLSHIFT_FIELDS(MoveRequest, source, to, type, name, data_pool, flatten, method, max_pause_ms,
                 bandwidth, verify, adopt, credentials, monitors, hand_over, behind_openstack,
                 behind_manager, vacating, undo, keep_parent, reconnect, prove)

/// A plan says what a move would do, as things stand.
struct Plan {
    ImageSpec source{};
    ImageSpec destination{};
    std::string data_pool{};
    /// These two are empty unless a guest has the image open.
    std::string host{};
    std::string domain{};
    Method method = Method::precopy;
    std::string reason{};
    /// These two are upper bounds.
    std::uint64_t bytes_to_copy = 0;
    std::uint64_t space_needed = 0;
    std::uint64_t space_free = 0;
    Millis shortest_pause_ms{};
    std::vector<std::string> notes{};
    /// This is absent for a move.
    std::optional<Work> work{};
};
POOLSHIFT_FIELDS(Plan, source, destination, data_pool, host, domain, method, reason, bytes_to_copy,
                 space_needed, space_free, shortest_pause_ms, notes, work)

struct Check {
    std::string name{};
    bool ok = false;
    std::string detail{};
};
POOLSHIFT_FIELDS(Check, name, ok, detail)

/// A move is complete only once it has passed all of these.
inline constexpr auto proof_checks =
    std::to_array<std::string_view>({"snapshots", "data", "names", "live-xml", "source-watchers",
                                     "destination-watchers", "source-unchanged", "persistent-xml"});
inline constexpr auto reconnect_checks = std::to_array<std::string_view>(
    {"names", "live-xml", "old-connection", "new-connection", "persistent-xml"});

struct StateChange {
    MoveState state = MoveState::queued;
    Time at{};
};
POOLSHIFT_FIELDS(StateChange, state, at)

/// An order records who asked for what.
struct Order {
    std::string what{};
    std::string by{};
    Time at{};
    /// This ties the order to a ticket.
    std::optional<std::string> note{};
};
POOLSHIFT_FIELDS(Order, what, by, at, note)

/// Describes a domain whose XML names a volume.
struct VolumeUser {
    std::string domain{};
    std::string host{};
    bool running = false;
};
POOLSHIFT_FIELDS(VolumeUser, domain, host, running)

struct Job {
    std::string id{};
    MoveState state = MoveState::queued;
    ImageSpec source{};
    ImageSpec destination{};
    Method method = Method::precopy;
    std::string host{};
    std::string domain{};
    /// Counts all bytes written, repeats included.
    std::uint64_t bytes_copied = 0;
    std::uint64_t bytes_to_copy = 0;
    /// This is the guest's longest suspension.
    Millis pause_ms{};
    int cutover_attempts = 0;
    bool cancellable = false;
    std::vector<Check> checks{};
    std::vector<std::string> notes{};
    std::vector<StateChange> timeline{};
    std::optional<Problem> waiting{};
    std::optional<Problem> error{};
    /// The first order is the one that created the move.
    std::vector<Order> orders{};
    std::string batch{};
    std::uint64_t bandwidth = 0;
    std::optional<HandOver> hand_over{};
    /// This is the longest time for which an overlay held the guest's writes.
    std::optional<Millis> overlay_ms{};
    /// Lists what the proof leaves out. It is set once the move is proved.
    std::optional<std::vector<Gap>> unchecked{};
    /// These guests named the volume when the move was planned.
    std::optional<std::vector<VolumeUser>> guests{};
    /// These hosts were down during the proof, and were not known to name the volume.
    std::optional<std::vector<std::string>> hosts_not_asked{};
    /// This is set while a hand-over that asks first is open.
    std::optional<Agreement> agreement{};
    /// This is absent for a move.
    std::optional<Work> work{};
    /// That later move has taken the volume back.
    std::optional<std::string> undone_by{};
};
POOLSHIFT_FIELDS(Job, id, state, source, destination, method, host, domain, bytes_copied,
                 bytes_to_copy, pause_ms, cutover_attempts, cancellable, checks, notes, timeline,
                 waiting, error, orders, batch, bandwidth, hand_over, overlay_ms, unchecked, guests,
                 hosts_not_asked, agreement, work, undone_by)

struct JobList {
    std::vector<Job> moves{};
    /// Pass this as `after` to get the next page.
    std::optional<std::string> next{};
};
POOLSHIFT_FIELDS(JobList, moves, next)

/// `overlay` is the source with the overlay's writes merged into it.
BOOST_DEFINE_ENUM_CLASS(Kept, source, overlay, destination)

struct RecoverRequest {
    /// Chooses among images that have diverged. Without a choice, the rescue decides.
    std::optional<Kept> keep{};
};
POOLSHIFT_FIELDS(RecoverRequest, keep)

struct PurgeRequest {
    bool dry_run = false;
    /// Purges even before the deferment has ended. It needs `pool` or `ids`.
    std::optional<bool> now{};
    /// Selects only the sources that are in this pool, or have their data or an ancestor there.
    std::optional<PoolSpec> pool{};
    /// Selects only the sources of these moves and batches.
    std::optional<std::vector<std::string>> ids{};

    bool selects() const { return pool || ids; }
};
POOLSHIFT_FIELDS(PurgeRequest, dry_run, now, pool, ids)

struct PurgedSource {
    ImageSpec image{};
    std::string image_id{};
    std::string move{};
    /// In a dry run, this means that the source would be removed.
    bool removed = false;
    bool failed = false;
    std::string detail{};
    /// This is an upper bound.
    std::uint64_t bytes_freed = 0;
};
POOLSHIFT_FIELDS(PurgedSource, image, image_id, move, removed, failed, detail, bytes_freed)

struct PurgeReport {
    std::vector<PurgedSource> sources{};
};
POOLSHIFT_FIELDS(PurgeReport, sources)

}  // namespace poolshift
