#pragma once

// The API describes batches in these types. The fields are a contract with users' programs.

#include "coordinator/records/job.hpp"

namespace poolshift {

inline constexpr std::string_view batch_id_prefix = "batch-";
/// This limit holds for one batch, and for the whole fleet.
inline constexpr std::size_t max_unfinished_moves = 10'000;

/// Selects the RBD disks of one guest.
struct GuestDisks {
    /// This is the domain's name or UUID.
    std::string domain{};
    /// If set, only the disks in this pool are selected.
    std::optional<PoolSpec> pool{};
};
POOLSHIFT_FIELDS(GuestDisks, domain, pool)

/// Selects the RBD disks of all guests, or only those on this host or in this pool.
struct AttachedDisks {
    std::optional<std::string> host{};
    std::optional<PoolSpec> pool{};
};
POOLSHIFT_FIELDS(AttachedDisks, host, pool)

/// Selects every image of a cluster, and says where each pool's images go.
struct WholeCluster {
    std::string from{};
    std::string to{};
    /// A pool that is not listed goes to the pool of the same name.
    std::map<std::string, std::string> pools{};
};
POOLSHIFT_FIELDS(WholeCluster, from, to, pools)

BOOST_DEFINE_ENUM_CLASS(EntryState, planned, unfinished, complete, skipped, refused, failed,
                        cancelled)

/// Holds what the record of an entry's job says.
struct EntryReport {
    std::optional<Time> started{};
    std::optional<Time> ended{};
    std::vector<VolumeUser> guests{};
    Millis pause_ms{};
    std::uint64_t bytes_copied = 0;
    /// The job has passed these checks.
    std::vector<std::string> checks{};
    std::optional<std::string> undone_by{};
    /// Each of these says what has become of the volume or its source since.
    std::vector<std::string> since{};
};
POOLSHIFT_FIELDS(EntryReport, started, ended, guests, pause_ms, bytes_copied, checks, undone_by,
                 since)

/// An entry is one image of a batch.
struct BatchEntry {
    ImageSpec source{};
    ImageSpec destination{};
    EntryState state = EntryState::planned;
    /// This is empty if no move was made for the image.
    std::string move{};
    /// This is an upper bound.
    std::uint64_t bytes_to_copy = 0;
    /// The reason says why the entry waits, or is not complete.
    std::optional<Problem> reason{};

    // The journal stores none of the next three.
    /// This is absent for a move.
    std::optional<Work> work{};
    /// A plan rests on these. If it is run later, they must be the same.
    std::optional<Details> facts{};
    std::optional<EntryReport> report{};

    void refuse(const Problem& why) {
        *this = {source, destination, EntryState::refused, "", 0, why};
    }
};
POOLSHIFT_FIELDS(BatchEntry, source, destination, state, move, bytes_to_copy, reason, work, facts,
                 report)

struct BatchRequest {
    /// A request has one of `sources`, `drain`, `cluster`, `guest`, `attached` and `undo`.
    std::vector<ImageSpec> sources{};
    std::optional<PoolSpec> drain{};
    /// These are globs on the image's name. With no `match`, every image matches.
    std::vector<std::string> match{};
    std::vector<std::string> exclude{};
    /// These options apply to each image. They name no source.
    MoveRequest move{};
    /// `CutoverWindow::parse` gives the format.
    std::string window{};
    /// Zero means no limit.
    std::size_t max_failures = 0;
    std::optional<GuestDisks> guest{};
    /// A drain also takes the pool's namespaces, and the images elsewhere that need the pool.
    std::optional<bool> dependents{};
    /// The complete moves of this batch are to be undone.
    std::optional<std::string> undo{};
    /// With `sources`, this lists for the report what the caller has skipped or refused itself.
    std::optional<std::vector<BatchEntry>> left_out{};
    /// Only a reconnect takes this.
    std::optional<AttachedDisks> attached{};
    std::optional<WholeCluster> cluster{};
    /// All of the batch's moves share this many bytes a second.
    std::optional<std::uint64_t> bandwidth{};
    /// These are the entries of a saved plan. The batch takes only what they have as planned.
    std::optional<std::vector<BatchEntry>> approved{};

    bool takes_dependents() const { return dependents.value_or(false); }
};
POOLSHIFT_FIELDS(BatchRequest, sources, drain, match, exclude, move, window, max_failures, guest,
                 dependents, undo, left_out, attached, cluster, bandwidth, approved)

struct BatchCounts {
    std::size_t volumes = 0;
    std::size_t complete = 0;
    std::size_t skipped = 0;
    std::size_t refused = 0;
    std::size_t failed = 0;
    std::size_t cancelled = 0;

    std::size_t unfinished() const {
        return volumes - complete - skipped - refused - failed - cancelled;
    }
};
POOLSHIFT_FIELDS(BatchCounts, volumes, complete, skipped, refused, failed, cancelled)

/// The needs are upper bounds, in bytes.
struct PoolNeed {
    PoolSpec pool{};
    std::uint64_t copies = 0;
    /// Overlays take this much if guests rewrite whole disks in all cutovers that can run at once.
    std::uint64_t overlays = 0;
    /// The retired sources take this much until they are purged.
    std::uint64_t retired = 0;
    std::uint64_t free = 0;
};
POOLSHIFT_FIELDS(PoolNeed, pool, copies, overlays, retired, free)

struct PlannedGuest {
    std::string domain{};
    std::string host{};
    bool running = false;
    std::size_t disks = 0;
};
POOLSHIFT_FIELDS(PlannedGuest, domain, host, running, disks)

/// Groups the refusals that have the same code.
struct Refusals {
    Problem first{};
    std::size_t volumes = 0;
    std::vector<ImageSpec> examples{};
};
POOLSHIFT_FIELDS(Refusals, first, volumes, examples)

/// An estimate leaves out the waits for a cutover window.
struct Estimate {
    Millis time_ms{};
    std::uint64_t bytes_per_second = 0;
    /// The basis says where the rate comes from.
    std::string basis{};
};
POOLSHIFT_FIELDS(Estimate, time_ms, bytes_per_second, basis)

struct BatchPlan {
    /// Parents come before their clones.
    std::vector<BatchEntry> entries{};
    std::uint64_t bytes_to_copy = 0;
    std::uint64_t space_needed = 0;
    std::uint64_t space_free = 0;
    std::vector<std::string> warnings{};
    BatchCounts counts{};
    std::vector<PoolNeed> space{};
    std::vector<PlannedGuest> guests{};
    /// The commonest refusal comes first.
    std::vector<Refusals> refusals{};
    std::optional<Estimate> estimate{};
    /// The moves change these monitors and credentials in the guests' disks.
    std::optional<std::vector<std::string>> changes{};
    std::optional<BatchRequest> request{};
};
POOLSHIFT_FIELDS(BatchPlan, entries, bytes_to_copy, space_needed, space_free, warnings, counts,
                 space, guests, refusals, estimate, changes, request)

/// A batch is `stopped` by too many failures. It is `failed` if it ended with a failure or refusal.
BOOST_DEFINE_ENUM_CLASS(BatchState, running, paused, stopped, needs_attention, complete, failed,
                        cancelled)

/// A blocker keeps a drained pool from being empty.
struct PoolBlocker {
    /// The image has no name if the blocker stands for several.
    ImageSpec image{};
    std::string reason{};
};
POOLSHIFT_FIELDS(PoolBlocker, image, reason)

/// Groups the moves that wait with the same code.
struct Waits {
    Problem first{};
    std::size_t volumes = 0;
};
POOLSHIFT_FIELDS(Waits, first, volumes)

struct Batch {
    std::string id{};
    BatchState state = BatchState::running;
    BatchCounts counts{};
    std::size_t need_attention = 0;
    std::uint64_t bytes_copied = 0;
    std::uint64_t bytes_to_copy = 0;
    /// This much of `bytes_to_copy` is done.
    std::uint64_t bytes_done = 0;
    /// These moves are being worked on.
    std::vector<Job> active{};
    /// This says why the first of the other moves waits.
    std::optional<Problem> waiting{};
    std::vector<Order> orders{};
    /// These two are filled only on request.
    std::vector<BatchEntry> entries{};
    std::vector<PoolBlocker> pins{};
    std::vector<std::string> warnings{};
    /// Each complete move has passed the checks in `checked`. No move's proof covers `unchecked`.
    std::vector<std::string> checked{};
    std::vector<Gap> unchecked{};
    /// These two are estimated from the last minute. The time includes a wait for the window.
    std::optional<std::uint64_t> bytes_per_second{};
    std::optional<Millis> left_ms{};
    /// The proof of at least one complete move could not ask these hosts.
    std::optional<std::vector<std::string>> hosts_not_asked{};
    /// These are as in `BatchPlan`.
    std::optional<std::vector<std::string>> changes{};
    std::vector<Waits> waits{};
    /// The planned images are in the first pools, and go to the second. Each list has at most 20.
    std::vector<PoolSpec> from{};
    std::vector<PoolSpec> to{};
    std::string window{};
    /// This is set while the window is shut, unless it never opens again.
    std::optional<Time> window_opens{};
    /// This is as in `BatchRequest`.
    std::optional<std::uint64_t> bandwidth{};
};
POOLSHIFT_FIELDS(Batch, id, state, counts, need_attention, bytes_copied, bytes_to_copy, bytes_done,
                 active, waiting, orders, entries, pins, warnings, checked, unchecked,
                 bytes_per_second, left_ms, hosts_not_asked, changes, waits, from, to, window,
                 window_opens, bandwidth)

struct BatchList {
    std::vector<Batch> batches{};
    std::optional<std::string> next{};
};
POOLSHIFT_FIELDS(BatchList, batches, next)

/// Describes one Cinder volume in a `retype`.
struct Retype {
    std::string volume{};
    EntryState state = EntryState::planned;
    std::string move{};
    std::optional<Problem> reason{};
};
POOLSHIFT_FIELDS(Retype, volume, state, move, reason)

struct RetypeReport {
    std::vector<Retype> volumes{};
};
POOLSHIFT_FIELDS(RetypeReport, volumes)

struct Limit {
    /// The limit is in bytes a second. Zero means no limit.
    std::uint64_t bandwidth = 0;
    /// For a batch, the limit is for all its moves together, and not for each.
    std::optional<bool> shared{};
};
POOLSHIFT_FIELDS(Limit, bandwidth, shared)

struct Reschedule {
    /// An empty window lets the cutovers start now.
    std::optional<std::string> window{};
};
POOLSHIFT_FIELDS(Reschedule, window)

/// The webhook gets an event, with either a move or a batch.
struct Event {
    std::optional<Job> move{};
    std::optional<Batch> batch{};
};
POOLSHIFT_FIELDS(Event, move, batch)

}  // namespace poolshift
