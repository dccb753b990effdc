// The commands about moves.

#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <random>

#include "coordinator/cli/commands.hpp"
#include "coordinator/cli/progress.hpp"
#include "coordinator/cli/table.hpp"
#include "poolshift/model/codec.hpp"
#include "poolshift/model/text.hpp"
#include "poolshift/model/url.hpp"

namespace poolshift::cli {
namespace {

constexpr Millis planning_time = std::chrono::minutes(10);
constexpr int interrupted = 128 + SIGINT;

std::string route(const std::string& id, std::string_view rest = {}) {
    return fmt::format("/v1/moves/{}{}", percent_encode(id), rest);
}

std::string guest_of(const std::string& domain, const std::string& host) {
    return host.empty() ? "none running" : domain + " on " + host;
}

std::string describe(const Job& job) {
    std::vector<Row> rows{{"move", job.id},
                          {"state", std::string(name_of(job.state))},
                          {"source", to_string(job.source)},
                          {"destination", to_string(job.destination)},
                          {"guest", guest_of(job.domain, job.host)},
                          {"method", std::string(name_of(job.method))},
                          {"copied", format_size(job.bytes_copied)},
                          {"pause", format_duration(job.pause_ms)}};
    if (job.waiting) rows.push_back({"waiting", job.waiting->message});
    if (job.error)
        rows.insert(rows.end(), {{"error", job.error->message}, {"remedy", job.error->remedy}});
    for (const auto& note : job.notes) rows.push_back({"note", note});
    std::vector<Row> checks;
    for (const auto& check : job.checks)
        checks.push_back({check.ok ? "ok" : "FAILED", check.name, check.detail});
    return table(rows) + (checks.empty() ? "" : "checks\n" + table(checks, 2));
}

/// Only async-signal-safe calls are allowed here, so the text is made beforehand.
void detach_on_interrupt(const std::string& id) {
    static std::string farewell;
    farewell = fmt::format(
        "\nDetached; the move goes on. Use `poolshift wait {0}` or `poolshift cancel {0}`.\n",
        printable(id));
    static_cast<void>(std::signal(SIGINT, [](int /*signal*/) {
        [[maybe_unused]] const auto written =
            write(STDERR_FILENO, farewell.data(), farewell.size());
        _exit(interrupted);
    }));
}

/// Follows the job until it is at rest, prints it, and succeeds if it has reached `goal`.
int follow(Session& session, Job job, const WaitOptions& options, MoveState goal) {
    auto& clock = real_clock();
    const auto deadline = options.timeout ? clock.now() + *options.timeout : Time::max();
    if (!options.detach) {
        detach_on_interrupt(job.id);
        for (Progress progress; !is_at_rest(job.state) && clock.now() < deadline;) {
            progress.show(job, clock.now());
            job = decode<Job>(session.call({"GET", route(job.id, "?wait_ms=250")}));
        }
    }
    session.print(encode(job), describe(job));
    if (options.detach || job.state == goal) return done;
    if (!is_at_rest(job.state)) {
        complain({"timeout", fmt::format("move {} is still {}", job.id, name_of(job.state)),
                  "It goes on."});
        return timed_out;
    }
    if (job.state == MoveState::complete) {
        complain({code::conflict,
                  fmt::format("move {} had passed its commit point, and is complete", job.id),
                  "Move the image back."});
    } else {
        complain(
            job.error.value_or(Problem{"cancelled", fmt::format("move {} was cancelled", job.id)}));
    }
    return failed;
}

Job fetch(Session& session, const std::string& id) {
    return decode<Job>(session.call({"GET", route(id)}));
}

Job command(Session& session, const std::string& id, std::string_view name) {
    return decode<Job>(session.call({"POST", route(id, name)}));
}

}  // namespace

int move(Session& session, const MoveRequest& request, const WaitOptions& options) {
    std::random_device random;
    const auto key =
        fmt::format("cli-{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
    Job job;
    try {
        job = decode<Job>(session.call(
            {"POST", "/v1/moves", encode(request), {{"idempotency-key", key}}}, planning_time));
    } catch (const Error& error) {
        if (exit_status_of(error) != failed) throw;
        // A refusal makes no job. Programs still get the fields that they expect, with no id.
        job = {.state = MoveState::failed, .source = request.source, .error = error.problem()};
        if (request.to)
            job.destination = {*request.to,
                               request.name.empty() ? request.source.name : request.name};
        session.print(encode(job), "");
        complain(error.problem());
        return failed;
    }
    return follow(session, job, options, MoveState::complete);
}

int dry_run(Session& session, const MoveRequest& request) {
    const auto json = session.call({"POST", "/v1/plans", encode(request)}, planning_time);
    const auto plan = decode<Plan>(json);
    std::vector<Row> rows{
        {"source", to_string(plan.source)},
        {"destination", to_string(plan.destination) +
                            (plan.data_pool.empty() ? "" : ", data in " + plan.data_pool)},
        {"guest", guest_of(plan.domain, plan.host)},
        {"method", fmt::format("{}: {}", name_of(plan.method), plan.reason)},
        {"to copy", "up to " + format_size(plan.bytes_to_copy)},
        {"space", fmt::format("up to {} needed, {} free", format_size(plan.space_needed),
                              format_size(plan.space_free))},
        {"pause", plan.host.empty() ? "none" : "about " + format_duration(plan.shortest_pause_ms)}};
    for (const auto& note : plan.notes) rows.push_back({"note", note});
    session.print(json, table(rows));
    return done;
}

int list(Session& session, std::size_t limit) {
    const auto json = session.call({"GET", fmt::format("/v1/moves?limit={}", limit)});
    const auto page = decode<JobList>(json);
    std::vector<Row> rows{{"ID", "STATE", "SOURCE", "DESTINATION", "COPIED", "PAUSE"}};
    for (const auto& job : page.moves) {
        rows.push_back({job.id, std::string(name_of(job.state)), to_string(job.source),
                        to_string(job.destination), format_size(job.bytes_copied),
                        format_duration(job.pause_ms)});
    }
    session.print(json, table(rows));
    if (page.next && session.format() == Format::table)
        fmt::print(stderr, "There are older moves; raise --limit.\n");
    return done;
}

int show(Session& session, const std::string& id) {
    const auto job = fetch(session, id);
    std::vector<Row> timeline;
    for (const auto& change : job.timeline)
        timeline.push_back({to_string(change.at), std::string(name_of(change.state))});
    session.print(encode(job), describe(job) + "timeline\n" + table(timeline, 2));
    return done;
}

int wait(Session& session, const std::string& id, const WaitOptions& options) {
    return follow(session, fetch(session, id), options, MoveState::complete);
}

int cancel(Session& session, const std::string& id, const WaitOptions& options) {
    return follow(session, command(session, id, "/cancel"), options, MoveState::cancelled);
}

int retry(Session& session, const std::string& id, const WaitOptions& options) {
    return follow(session, command(session, id, "/retry"), options, MoveState::complete);
}

int forget(Session& session, const std::string& id) {
    return follow(session, command(session, id, "/forget"), {}, MoveState::failed);
}

}  // namespace poolshift::cli
