#pragma once

// What the API says about batches. These fields are a contract with users' programs.

#include "coordinator/records/job.hpp"

namespace poolshift {

inline constexpr std::string_view batch_id_prefix = "batch-";
/// Of a batch, and of the whole fleet.
inline constexpr std::size_t max_unfinished_moves = 10'000;

/// The RBD disks of one guest.
struct GuestDisks {
    /// Its name or UUID.
    std::string domain{};
    /// Only those in this pool.
    std::optional<PoolSpec> pool{};
};
POOLSHIFT_FIELDS(GuestDisks, domain, pool)

BOOST_DEFINE_ENUM_CLASS(EntryState, planned, unfinished, complete, skipped, refused, failed,
                        cancelled)

/// One image of a batch.
struct BatchEntry {
    ImageSpec source{};
    ImageSpec destination{};
    EntryState state = EntryState::planned;
    /// Empty if no move was made for it.
    std::string move{};
    /// An upper bound.
    std::uint64_t bytes_to_copy = 0;
    /// Why it waits, or is not complete.
    std::optional<Problem> reason{};

    void refuse(const Problem& why) {
        *this = {source, destination, EntryState::refused, "", 0, why};
    }
};
POOLSHIFT_FIELDS(BatchEntry, source, destination, state, move, bytes_to_copy, reason)

struct BatchRequest {
    /// One of `sources`, `drain`, `guest` and `undo`.
    std::vector<ImageSpec> sources{};
    std::optional<PoolSpec> drain{};
    /// Globs on the image's name. With no `match`, all match.
    std::vector<std::string> match{};
    std::vector<std::string> exclude{};
    /// For each image; it has no source.
    MoveRequest move{};
    /// As CutoverWindow reads it.
    std::string window{};
    /// Zero for no limit.
    std::size_t max_failures = 0;
    std::optional<GuestDisks> guest{};
    /// A drain also takes the pool's namespaces, and the images elsewhere that need the pool.
    std::optional<bool> dependents{};
    /// A batch, whose complete moves are to be undone.
    std::optional<std::string> undo{};
    /// Beside `sources`: what the caller has skipped or refused itself, for the report.
    std::optional<std::vector<BatchEntry>> left_out{};

    bool takes_dependents() const { return dependents.value_or(false); }
};
POOLSHIFT_FIELDS(BatchRequest, sources, drain, match, exclude, move, window, max_failures, guest,
                 dependents, undo, left_out)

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

/// Upper bounds, in bytes.
struct PoolNeed {
    PoolSpec pool{};
    std::uint64_t copies = 0;
    /// If the guests wrote all of their disks anew during the cutovers that can run at once.
    std::uint64_t overlays = 0;
    /// What the sources go on taking, until they are purged.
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

/// Those with the same code.
struct Refusals {
    Problem first{};
    std::size_t volumes = 0;
    std::vector<ImageSpec> examples{};
};
POOLSHIFT_FIELDS(Refusals, first, volumes, examples)

/// It leaves out the waits for a window.
struct Estimate {
    Millis time_ms{};
    std::uint64_t bytes_per_second = 0;
    /// Where that rate comes from.
    std::string basis{};
};
POOLSHIFT_FIELDS(Estimate, time_ms, bytes_per_second, basis)

struct BatchPlan {
    /// Parents before their clones.
    std::vector<BatchEntry> entries{};
    std::uint64_t bytes_to_copy = 0;
    std::uint64_t space_needed = 0;
    std::uint64_t space_free = 0;
    std::vector<std::string> warnings{};
    BatchCounts counts{};
    std::vector<PoolNeed> space{};
    std::vector<PlannedGuest> guests{};
    /// The commonest first.
    std::vector<Refusals> refusals{};
    std::optional<Estimate> estimate{};
};
POOLSHIFT_FIELDS(BatchPlan, entries, bytes_to_copy, space_needed, space_free, warnings, counts,
                 space, guests, refusals, estimate)

/// `stopped` is by too many failures. `failed` has ended with a failure or a refusal in it.
BOOST_DEFINE_ENUM_CLASS(BatchState, running, paused, stopped, needs_attention, complete, failed,
                        cancelled)

/// Something that keeps a drained pool from being empty.
struct PoolBlocker {
    /// Has no name where it stands for several.
    ImageSpec image{};
    std::string reason{};
};
POOLSHIFT_FIELDS(PoolBlocker, image, reason)

struct Batch {
    std::string id{};
    BatchState state = BatchState::running;
    BatchCounts counts{};
    std::size_t need_attention = 0;
    std::uint64_t bytes_copied = 0;
    std::uint64_t bytes_to_copy = 0;
    /// How much of `bytes_to_copy` is behind it.
    std::uint64_t bytes_done = 0;
    /// The moves that are being worked on.
    std::vector<Job> active{};
    /// Why the first of the others waits.
    std::optional<Problem> waiting{};
    std::vector<Order> orders{};
    /// These two only on request.
    std::vector<BatchEntry> entries{};
    std::vector<PoolBlocker> pins{};
    std::vector<std::string> warnings{};
    /// The checks that each complete move has passed, and what no move's proof covers.
    std::vector<std::string> checked{};
    std::vector<Gap> unchecked{};
    /// By the last minute.
    std::optional<std::uint64_t> bytes_per_second{};
    std::optional<Millis> left_ms{};
    /// By any of its complete moves.
    std::optional<std::vector<std::string>> hosts_not_asked{};
};
POOLSHIFT_FIELDS(Batch, id, state, counts, need_attention, bytes_copied, bytes_to_copy, bytes_done,
                 active, waiting, orders, entries, pins, warnings, checked, unchecked,
                 bytes_per_second, left_ms, hosts_not_asked)

struct BatchList {
    std::vector<Batch> batches{};
    std::optional<std::string> next{};
};
POOLSHIFT_FIELDS(BatchList, batches, next)

/// One of Cinder's volumes in a `retype`.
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
    /// Bytes a second, or zero.
    std::uint64_t bandwidth = 0;
};
POOLSHIFT_FIELDS(Limit, bandwidth)

/// What the webhook gets: one of the two.
struct Event {
    std::optional<Job> move{};
    std::optional<Batch> batch{};
};
POOLSHIFT_FIELDS(Event, move, batch)

}  // namespace poolshift
