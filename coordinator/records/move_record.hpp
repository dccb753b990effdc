#pragma once

// The journal keeps this record of a move.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "coordinator/records/job.hpp"
#include "poolshift/cutover/names.hpp"
#include "poolshift/model/storage/client.hpp"

namespace poolshift {

/// A route is what planning has settled.
struct Route {
    Plan plan{};
    ImageRef source{};
    Location destination{};
    /// Both are set if the destination is a clone. They differ if the parent has been moved. In a
    /// job that proves a copy, they are the two snapshots that it compares.
    std::optional<Parent> source_parent{};
    std::optional<Parent> destination_parent{};
    /// With `adopt`, this empty image had the destination's name. It is set aside for the move, and
    /// put back if the move backs out.
    std::optional<ImageRef> placeholder{};
    /// In an undo, this retired source becomes the copy. It is never removed, but goes back into
    /// the trash if the move backs out.
    std::optional<ImageRef> reused{};
    /// The reused image had these settings before the undo.
    std::optional<ImageSettings> reused_settings{};
    /// The disks had these monitors and credentials, if the move changes them.
    std::optional<Location> replaced{};
    /// These clients had a descendant open when the clone got its new parent.
    std::optional<std::vector<std::string>> earlier_readers{};
};
POOLSHIFT_FIELDS(Route, plan, source, destination, source_parent, destination_parent, placeholder,
                 reused, reused_settings, replaced, earlier_readers)

struct ReplayedSnapshot {
    SnapshotId source = no_snapshot;
    SnapshotId destination = no_snapshot;
};
POOLSHIFT_FIELDS(ReplayedSnapshot, source, destination)

struct CopyState {
    std::string destination_id{};
    /// The source had this layout when the destination was created.
    Layout layout{};
    /// This snapshot of the source was copied last.
    SnapshotId base = no_snapshot;
    /// The destination's head may not equal the source at `base`.
    bool dirty = false;
    /// This snapshot is being copied.
    SnapshotId target = no_snapshot;
    std::vector<ReplayedSnapshot> replayed{};
    bool compared = false;
};
POOLSHIFT_FIELDS(CopyState, destination_id, layout, base, dirty, target, replayed, compared)

/// A reader is one of the guests that have a shared image open.
struct Reader {
    std::string host{};
    DiskRef disk{};
    CutoverStatus status{};
    bool sent = false;

    bool running() const { return sent && status.outcome == CutoverOutcome::running; }
};
POOLSHIFT_FIELDS(Reader, host, disk, status, sent)

struct Attempt {
    /// The host is empty if no guest has the image open: the coordinator then cuts over by itself.
    std::string host{};
    CutoverRequest request{};
    CutoverStatus status{};
    /// The agent may have received the request.
    bool sent = false;
    bool repointed = false;
    /// Only a shared image has readers. `status` is then the coordinator's own.
    std::optional<std::vector<Reader>> readers{};

    bool live() const { return !host.empty(); }
    /// If the agent does not lead the cutover, the coordinator does.
    bool agent_leads() const { return live() && !readers; }
    /// Returns whether the attempt has a claim in Ceph (claim.hpp). A coordinator of version 0.2
    /// would not heed a claim for its own cutovers, so at level 2 only the journal has their
    /// verdict.
    bool claimed() const { return agent_leads() || request.terms.tombstone; }
};
POOLSHIFT_FIELDS(Attempt, host, request, status, sent, repointed, readers)

/// The tally covers all attempts.
struct CutoverTally {
    static constexpr bool is_group = true;

    /// The move has copied all that it can before its cutover.
    bool ready = false;
    int attempts = 0;
    int failed_attempts = 0;
    /// The last attempt was refused because another disk of the guest was being switched.
    bool guest_busy = false;
    /// Set before the overlay and the claim are created, and cleared after they are removed.
    bool overlay_exists = false;
    Millis pause_ms{};
};
POOLSHIFT_FIELDS(CutoverTally, ready, attempts, failed_attempts, guest_busy, overlay_exists,
                 pause_ms)

struct Cleanup {
    static constexpr bool is_group = true;

    bool source_retired = false;
    bool destination_removed = false;
};
POOLSHIFT_FIELDS(Cleanup, source_retired, destination_removed)

/// An operator may change these fields while the move's worker has the record.
struct Asked {
    static constexpr bool is_group = true;

    bool cancel_requested = false;
    /// The cancel came after the operator was told that the copy is all that is left.
    bool discard_last_copy = false;
    bool paused = false;
    std::uint64_t bandwidth = 0;
    std::vector<Order> orders{};
    /// A party to the hand-over has cancelled the move for this reason.
    std::optional<Problem> refusal{};
};
POOLSHIFT_FIELDS(Asked, cancel_requested, discard_last_copy, paused, bandwidth, orders, refusal)

/// These fields are only reported, or only spare some work. A new one needs no new level: see
/// `extra_key`.
struct MoveExtra {
    std::optional<Millis> overlay_ms{};
    std::optional<std::vector<Gap>> unchecked{};
    /// This guest had the volume open earlier in the move, and no guest has it open now.
    std::optional<std::string> stopped_guest{};
    std::optional<std::vector<VolumeUser>> guests{};
    /// This says why the last cutover backed out. The proof or a retry clears it.
    std::optional<Problem> backed_out{};
    /// The guest has written faster than a mirror in the background could copy.
    std::optional<bool> outrun{};
    /// The retired source is locked against a guest on a host that could not be asked.
    std::optional<bool> barred{};
    /// A rescuer has ended the cutover that switched, and has blocklisted the guest's QEMU.
    std::optional<bool> rescued{};
    /// These are the ids of the source's and the destination's pools, by their names at planning.
    std::optional<std::map<std::string, std::int64_t>> pool_ids{};
    std::optional<std::string> undone_by{};
};
POOLSHIFT_FIELDS(MoveExtra, overlay_ms, unchecked, stopped_guest, guests, backed_out, outrun,
                 barred, rescued, pool_ids, undone_by)

struct MoveRecord {
    std::string id{};
    MoveState state = MoveState::queued;
    /// While the move needs attention, this is the state from which `retry` goes on.
    MoveState halted_in = MoveState::queued;
    MoveRequest request{};

    // These fields record what each phase has done, in the order of the phases.
    Route route{};
    CopyState copy{};
    std::optional<Attempt> attempt{};
    CutoverTally cutovers{};
    std::vector<Check> checks{};
    /// The proof could not ask these hosts, which are to learn of the move later.
    std::optional<std::vector<std::string>> unasked{};
    Cleanup cleanup{};

    /// These connections may still write. Whoever carries the move on blocklists them first.
    std::vector<CephClient> clients{};
    /// The record is from a backup, and has not been checked against the hosts and Ceph.
    bool restored = false;
    /// Each of these three may be empty. `after` is the move of the image's parent.
    std::string key{};
    std::string batch{};
    std::string after{};
    Asked asked{};
    std::uint64_t bytes_copied = 0;
    std::vector<StateChange> timeline{};
    std::optional<Problem> waiting{};
    Time waiting_since{};
    std::optional<Problem> error{};
    MoveExtra extra{};

    MoveNames names() const { return MoveNames(id); }
    Source source() const { return {route.source, request.source.name, names()}; }
    ImageRef destination() const { return {route.destination.image.pool, copy.destination_id}; }
    ImageSpec staging() const { return {route.destination.image.pool, names().staging()}; }
    ImageSpec overlay() const;
    /// Returns the latest attempt's request, or else one with only the images and their names.
    CutoverRequest cutover() const;
    /// Returns the name that one of the move's pools has now, which differs after a rename.
    std::string present_name_of(const PoolSpec& pool, PoolReader& storage) const;
    Work work() const { return route.plan.work.value_or(Work::move); }
    /// Returns whether a running guest is to open the source again, instead of a copy.
    bool reopens() const { return work() == Work::reconnect || work() == Work::follow; }
    bool in_place() const { return request.source == route.destination.image; }
    /// Returns the state, or the state that the move halted in if it needs attention.
    MoveState stage() const { return state == MoveState::needs_attention ? halted_in : state; }
    bool has_attempt() const { return attempt.has_value(); }
    bool committed() const { return attempt && attempt->status.committed; }

    void enter(MoveState next, Time now);
    void set_check(Check check);
    bool passed(std::string_view check) const;
    /// Notes whether any guest has the volume open now. Call it before replacing the plan's guest.
    void note_in_use(bool in_use);
    void note_guests(std::vector<VolumeUser> guests);
};
POOLSHIFT_FIELDS(MoveRecord, id, state, halted_in, request, route, copy, attempt, cutovers, checks,
                 unasked, cleanup, clients, restored, key, batch, after, asked, bytes_copied,
                 timeline, waiting, waiting_since, error, extra)

MoveRecord new_move(std::string id, const MoveRequest& request, Route route, const Order& order);
/// A job's id begins with its time. Returns a key that sorts just before the ids from `time` on.
std::string first_id_at(Time time);
Job job_of(const MoveRecord& record);
std::string stop_warning(std::string_view guests);
/// Returns whether the move can do without a worker: nothing is fenced or has to be cleared up.
bool can_park(const MoveRecord& record);
/// Returns whether guests must not start on this unfinished move's source.
bool guards_source(const MoveRecord& record);
void note_order(std::vector<Order>& orders, const Order& order);

// These are an operator's orders for a move. Each throws if the move's state does not allow it.
void request_cancel(MoveRecord& record, Time now);
void request_retry(MoveRecord& record, Time now);
/// Ends a move that needs attention, and leaves every image as it is.
void request_forget(MoveRecord& record, Time now);
void request_pause(MoveRecord& record, bool paused);
void request_limit(MoveRecord& record, std::uint64_t bandwidth);

}  // namespace poolshift
