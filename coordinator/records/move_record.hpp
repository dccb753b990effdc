#pragma once

// What the journal keeps about a move.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "coordinator/records/job.hpp"
#include "poolshift/cutover/names.hpp"
#include "poolshift/model/storage/client.hpp"

namespace poolshift {

/// What planning settled.
struct Route {
    Plan plan{};
    ImageRef source{};
    Location destination{};
    /// Both are set if the destination is a clone. They differ if the parent has been moved.
    std::optional<Parent> source_parent{};
    std::optional<Parent> destination_parent{};
    /// The empty image that has the destination's name, if one is adopted. It is set aside for the
    /// move, and put back if that backs out.
    std::optional<ImageRef> placeholder{};
    /// In an undo, the retired source that becomes the copy. It is never removed, but goes back
    /// into the trash if the move backs out.
    std::optional<ImageRef> reused{};
    /// As they were before the undo.
    std::optional<ImageSettings> reused_settings{};
};
POOLSHIFT_FIELDS(Route, plan, source, destination, source_parent, destination_parent, placeholder,
                 reused, reused_settings)

struct ReplayedSnapshot {
    SnapshotId source = no_snapshot;
    SnapshotId destination = no_snapshot;
};
POOLSHIFT_FIELDS(ReplayedSnapshot, source, destination)

struct CopyState {
    std::string destination_id{};
    /// The source's, when the destination was created.
    Layout layout{};
    /// The last snapshot of the source that was copied.
    SnapshotId base = no_snapshot;
    /// The destination's head may not equal the source at `base`.
    bool dirty = false;
    /// The snapshot being copied.
    SnapshotId target = no_snapshot;
    std::vector<ReplayedSnapshot> replayed{};
    bool compared = false;
};
POOLSHIFT_FIELDS(CopyState, destination_id, layout, base, dirty, target, replayed, compared)

/// One of the guests that have a shared image open.
struct Reader {
    std::string host{};
    DiskRef disk{};
    CutoverStatus status{};
    bool sent = false;

    bool running() const { return sent && status.outcome == CutoverOutcome::running; }
};
POOLSHIFT_FIELDS(Reader, host, disk, status, sent)

struct Attempt {
    /// Empty if no guest has the image open: the coordinator then cuts over by itself.
    std::string host{};
    CutoverRequest request{};
    CutoverStatus status{};
    /// The agent may have received the request.
    bool sent = false;
    bool repointed = false;
    /// Of a shared image. `status` is then the coordinator's own.
    std::optional<std::vector<Reader>> readers{};

    bool live() const { return !host.empty(); }
    /// Otherwise the coordinator leads it.
    bool agent_leads() const { return live() && !readers; }
    /// Whether it has a claim in Ceph (claim.hpp). A coordinator of version 0.2 would not heed one
    /// of its own cutovers, so at level 2 those have their verdict in the journal alone.
    bool claimed() const { return agent_leads() || request.terms.tombstone; }
};
POOLSHIFT_FIELDS(Attempt, host, request, status, sent, repointed, readers)

/// Over all attempts.
struct CutoverTally {
    static constexpr bool is_group = true;

    /// It has copied all that it can before its cutover.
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

/// What an operator changes while the move's worker has the record.
struct Asked {
    static constexpr bool is_group = true;

    bool cancel_requested = false;
    /// The cancel came after the operator was told that the copy is all that is left.
    bool discard_last_copy = false;
    bool paused = false;
    std::uint64_t bandwidth = 0;
    std::vector<Order> orders{};
    /// Why a party to its hand-over has cancelled it.
    std::optional<Problem> refusal{};
};
POOLSHIFT_FIELDS(Asked, cancel_requested, discard_last_copy, paused, bandwidth, orders, refusal)

/// What is only reported, or only spares some work. A field here needs no new level: see
/// `extra_key`.
struct MoveExtra {
    std::optional<Millis> overlay_ms{};
    std::optional<std::vector<Gap>> unchecked{};
    /// A guest that had the volume open earlier in the move, while none has it now.
    std::optional<std::string> stopped_guest{};
    std::optional<std::vector<VolumeUser>> guests{};
    /// Why the last cutover backed out, until one has switched.
    std::optional<Problem> backed_out{};
    /// The guest has written faster than a mirror in the background could copy.
    std::optional<bool> outrun{};
    /// The retired source is locked against a guest on a host that could not be asked.
    std::optional<bool> barred{};
    /// A rescuer has ended the cutover that switched, and has blocklisted the guest's QEMU.
    std::optional<bool> rescued{};
    /// Of the source's pool and the destination's, by their names when the move was planned.
    std::optional<std::map<std::string, std::int64_t>> pool_ids{};
};
POOLSHIFT_FIELDS(MoveExtra, overlay_ms, unchecked, stopped_guest, guests, backed_out, outrun,
                 barred, rescued, pool_ids)

struct MoveRecord {
    std::string id{};
    MoveState state = MoveState::queued;
    /// Where `retry` goes on from, while it needs attention.
    MoveState halted_in = MoveState::queued;
    MoveRequest request{};

    // What each phase has done, in their order.
    Route route{};
    CopyState copy{};
    std::optional<Attempt> attempt{};
    CutoverTally cutovers{};
    std::vector<Check> checks{};
    /// The hosts that the proof could not ask, and that are to learn of the move later.
    std::optional<std::vector<std::string>> unasked{};
    Cleanup cleanup{};

    /// Connections that may still write. Whoever carries on blocklists them first.
    std::vector<CephClient> clients{};
    /// The record is from a backup, and has not been held against the hosts and Ceph.
    bool restored = false;
    /// Each of these three may be empty. `after` is the move of its parent.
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
    /// The latest attempt's request. Without one, it has only the images and their names.
    CutoverRequest cutover() const;
    /// Gives the name that one of its pools has now, which differs if the pool has been renamed.
    std::string present_name_of(const PoolSpec& pool, PoolReader& storage) const;
    bool in_place() const { return request.source == route.destination.image; }
    /// The state, or the one that it halted in.
    MoveState stage() const { return state == MoveState::needs_attention ? halted_in : state; }
    bool has_attempt() const { return attempt.has_value(); }
    bool committed() const { return attempt && attempt->status.committed; }

    void enter(MoveState next, Time now);
    void set_check(Check check);
    bool passed(std::string_view check) const;
    /// Takes whether any guest has the volume open now, before the plan's guest is replaced.
    void note_in_use(bool in_use);
    void note_guests(std::vector<VolumeUser> guests);
};
POOLSHIFT_FIELDS(MoveRecord, id, state, halted_in, request, route, copy, attempt, cutovers, checks,
                 unasked, cleanup, clients, restored, key, batch, after, asked, bytes_copied,
                 timeline, waiting, waiting_since, error, extra)

MoveRecord new_move(std::string id, const MoveRequest& request, Route route, const Order& order);
/// An id tells when its job began. This sorts between those of before that time and the others.
std::string first_id_at(Time time);
Job job_of(const MoveRecord& record);
std::string stop_warning(std::string_view guests);
/// Whether it may be left without a worker: nothing is fenced, and nothing is to be cleared up.
bool can_park(const MoveRecord& record);
/// Whether guests must not start on this unfinished move's source.
bool guards_source(const MoveRecord& record);
void note_order(std::vector<Order>& orders, const Order& order);

// What an operator can do to a move. Each throws if the move's state does not allow it.
void request_cancel(MoveRecord& record, Time now);
void request_retry(MoveRecord& record, Time now);
/// Ends a move that needs attention, and leaves every image as it is.
void request_forget(MoveRecord& record, Time now);
void request_pause(MoveRecord& record, bool paused);
void request_limit(MoveRecord& record, std::uint64_t bandwidth);

}  // namespace poolshift
