#pragma once

// How a cutover ends. The same decisions finish an undisturbed one, back out of one that failed,
// and recover one that a crash left at any point.

#include <optional>

#include "agents/host/host.hpp"
#include "agents/host/level1/cutover_record.hpp"
#include "poolshift/model/storage/overlays.hpp"
#include "poolshift/model/storage/readers.hpp"

namespace poolshift::agent::level1 {

enum class Job { none, copy, commit };

struct Watched {
    bool source = false;
    /// One of the source's watchers is the QEMU that the cutover began with.
    bool source_by_guest = false;
    bool overlay = false;
};

struct DestinationView {
    /// `usual` is its final name, and `temporary` its staging name.
    Naming naming = Naming::neither;
    bool watched = false;
};

/// The optional parts are costly, or may be out of reach, and are observed only when asked for.
struct CutoverView {
    /// Stopped also if the domain is gone.
    DomainState state = DomainState::stopped;
    bool same_run = false;
    bool persistent = false;
    bool saved = false;
    Side live = Side::elsewhere;
    Side defined = Side::elsewhere;
    Job job = Job::none;
    bool job_ready = false;

    std::optional<Naming> source{};
    std::optional<Watched> watched{};
    /// A watcher of one of the three images answers, and so is alive.
    std::optional<bool> answered{};
    std::optional<DestinationView> destination{};
    std::optional<Side> qemu{};
    std::optional<OverlayState> overlay{};
    /// The source and its overlay hold no write that the destination lacks.
    std::optional<bool> destination_complete{};
};

BOOST_DEFINE_ENUM_CLASS(Step, observe_source, observe_watchers, observe_answers,
                        observe_destination, observe_qemu, observe_overlay, observe_completeness,
                        pivot, abort_job, note_switched, note_backing_out, close_strays, publish,
                        unpublish, fence, unfence, start_commit, leave_overlay, merge_overlay,
                        save_guest, restore_guest, write_definitions, resume, wait, find_guest,
                        give_up, finish)

/// What this process has done so far. After a crash it is all done again.
struct EndingProgress {
    /// Another process began the cutover, and nobody watched it for some time.
    bool recovered = true;
    /// False only if this process knows that the destination was never published, so that the
    /// guest need not wait for the destination's cluster.
    bool destination_involved = true;
    std::optional<Step> failed{};
    int pivots = 0;
    bool strays_closed = false;
    bool definitions_written = false;
    Millis waited{};
};

struct Decision {
    // NOLINTNEXTLINE(google-explicit-constructor): most decisions are only a step.
    Decision(Step chosen) : step(chosen) {}
    explicit Decision(Problem why) : step(Step::give_up), problem(std::move(why)) {}

    Step step;
    Problem problem;
};

/// A dead QEMU's watches lapse after 30 s. One that is still there after this belongs to the
/// living.
inline constexpr Millis watch_patience = std::chrono::seconds(45);

Decision decide(const CutoverRecord& record, const CutoverView& view,
                const EndingProgress& progress);

}  // namespace poolshift::agent::level1
