#include "coordinator/cli/follow.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "coordinator/cli/describe.hpp"
#include "coordinator/cli/progress.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"
#include "poolshift/support/url.hpp"

namespace poolshift::cli {
namespace {

constexpr int interrupted = 128 + SIGINT;

/// A signal handler may make only async-signal-safe calls, so the text is made beforehand.
void detach_on_interrupt(const std::string& id) {
    static std::string farewell;
    farewell =
        fmt::format("\nDetached; it goes on. Use `poolshift wait {0}` or `poolshift cancel {0}`.\n",
                    printable(id));
    static_cast<void>(std::signal(SIGINT, [](int /*signal*/) {
        [[maybe_unused]] const auto written =
            write(STDERR_FILENO, farewell.data(), farewell.size());
        _exit(interrupted);
    }));
}

bool is_at_rest(BatchState state) {
    return state != BatchState::running && state != BatchState::paused;
}

template <class Work>
void await(Session& session, Work& work, const WaitOptions& options) {
    if (options.detach) return;
    detach_on_interrupt(work.id);
    const auto deadline = options.deadline();
    for (Progress progress; !is_at_rest(work.state) && real_clock().now() < deadline;) {
        progress.show(work);
        work = session.get<Work>(route_of(work.id, "?wait_ms=250"));
    }
}

template <class Work>
int out_of_time(const Work& work) {
    complain(fmt::format("{} is still {}", work.id, name_of(work.state)), "It goes on.");
    return timed_out;
}

}  // namespace

void WaitOptions::add_to(Command& command, bool can_detach) {
    if (can_detach) command.flag("--detach", "Return at once, without waiting", detach);
    command.one("--timeout", "DURATION", "Stop waiting after this long, with status 4",
                [this](const auto& text) { timeout = parse_duration(text); });
}

std::string route_of(const std::string& id, std::string_view rest) {
    return fmt::format("/v1/{}/{}{}", id.starts_with(batch_id_prefix) ? "batches" : "moves",
                       percent_encode(id), rest);
}

int follow(Session& session, Job job, const WaitOptions& options, MoveState goal) {
    await(session, job, options);
    session.print(encode(job), describe(job));
    // A move that needed attention keeps its error when it is cancelled, and so ends as `failed`.
    const bool called_off = goal == MoveState::cancelled && job.state == MoveState::failed;
    if (options.detach || job.state == goal || called_off) return done;
    if (!is_at_rest(job.state)) return out_of_time(job);
    if (job.state == MoveState::complete) {
        complain(fmt::format("move {} had passed its commit point, and is complete", job.id),
                 fmt::format("Run `poolshift undo {}`.", job.id));
    } else {
        complain(job.error.value_or(
            Problem{code::cancelled, fmt::format("move {} was cancelled", job.id)}));
    }
    return failed;
}

int follow(Session& session, Batch batch, const WaitOptions& options, BatchState goal,
           const std::function<std::string(const Batch&)>& as_json) {
    await(session, batch, options);
    if (is_at_rest(batch.state))
        batch = session.get<Batch>(route_of(batch.id, "?entries=true"), planning_time);
    session.print(as_json(batch), describe(batch));
    const bool ended = batch.counts.unfinished() == 0 && is_at_rest(batch.state);
    if ((options.detach && !ended) || batch.state == goal ||
        (goal == BatchState::cancelled && ended))
        return done;
    if (!is_at_rest(batch.state)) return out_of_time(batch);
    complain(fmt::format("{} is not complete: {}", batch.id, tally(batch)),
             fmt::format("Mend what it lists, then run `poolshift retry {}`.", batch.id));
    return failed;
}

int run_batch(Session& session, const BatchRequest& request, bool dry_run,
              const WaitOptions& options) {
    if (!dry_run)
        return follow(session, session.post<Batch>("/v1/batches", request, planning_time), options);
    const auto plan = session.post<BatchPlan>("/v1/batch-plans", request, planning_time);
    session.print(encode(plan), describe(plan, request.move.reconnects()));
    return std::ranges::count(plan.entries, EntryState::refused, &BatchEntry::state) > 0 ? failed
                                                                                         : done;
}

}  // namespace poolshift::cli
