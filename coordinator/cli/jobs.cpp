// This file has the commands about existing moves and batches.

#include <fmt/core.h>

#include "coordinator/cli/commands.hpp"
#include "coordinator/cli/describe.hpp"
#include "coordinator/cli/follow.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift::cli {
namespace {

struct JobOptions {
    std::string id{};
    std::optional<std::uint64_t> bandwidth{};
    bool shared = false;
    std::optional<std::string> window{};
    bool now = false;
    RecoverRequest recover{};
    WaitOptions waiting{};

    bool about_batch() const { return id.starts_with(batch_id_prefix); }
};

int show(Session& session, const JobOptions& options) {
    if (options.about_batch()) {
        const auto batch = session.get<Batch>(route_of(options.id, "?entries=true"), planning_time);
        session.print(encode(batch), session.format() == Format::csv
                                         ? as_csv(batch)
                                         : describe(batch) + timeline(batch.orders));
    } else if (session.format() == Format::csv) {
        throw Error(code::bad_request, "only a batch has a report as CSV");
    } else {
        const auto job = session.get<Job>(route_of(options.id));
        session.print(encode(job), describe(job) + timeline(job.orders, job.timeline));
    }
    return done;
}

/// Sends the request, and then follows the job that comes back.
int order(Session& session, const JobOptions& options, const http::Request& request,
          const WaitOptions& waiting, MoveState goal = MoveState::complete) {
    const auto reply =
        session.call(request, request.method == "GET" ? std::chrono::seconds(10) : planning_time);
    if (!options.about_batch()) return follow(session, decode<Job>(reply), waiting, goal);
    return follow(session, decode<Batch>(reply), waiting,
                  goal == MoveState::cancelled ? BatchState::cancelled : BatchState::complete);
}

int recover(Session& session, const JobOptions& options) {
    if (options.about_batch())
        throw Error(code::bad_request, "give the id of one of the guest's moves",
                    fmt::format("`poolshift show {}` lists them.", options.id));
    const auto job =
        session.post<Job>(route_of(options.id, "/recover"), options.recover, planning_time);
    session.print(encode(job), fmt::format("The guest's data is in one image, and it can be "
                                           "started.\n`poolshift show {}` tells how the move {}.\n",
                                           job.id, has_ended(job.state) ? "ended" : "goes on"));
    return done;
}

int pause(Session& session, const JobOptions& options) {
    const int status = order(session, options, {"POST", route_of(options.id, "/pause")}, {true});
    if (session.format() == Format::table)
        fmt::print("Paused; a cutover under way goes on. `poolshift resume {}` ends the pause.\n",
                   printable(options.id));
    return status;
}

int reschedule(Session& session, const JobOptions& options) {
    if (!options.about_batch())
        throw Error(code::bad_request, "only a batch has a window",
                    "`poolshift list --batches` lists them.");
    if (options.now == options.window.has_value())
        throw Error(code::bad_request, "give one of --window and --now");
    return order(session, options,
                 {"POST", route_of(options.id, "/reschedule"),
                  encode(Reschedule{options.window.value_or("")})},
                 {true});
}

int limit(Session& session, const JobOptions& options) {
    if (options.shared && !options.about_batch())
        throw Error(code::bad_request, "--batch-bandwidth needs a batch");
    if (!options.id.empty()) {
        if (!options.bandwidth) throw Error(code::bad_request, "a job's limit needs --bandwidth");
        return order(session, options,
                     {"POST", route_of(options.id, "/limit"),
                      encode(Limit{*options.bandwidth,
                                   options.shared ? std::optional(true) : std::nullopt})},
                     {true});
    }
    const auto now = options.bandwidth ? session.post<Limit>("/v1/limit", Limit{*options.bandwidth})
                                       : session.get<Limit>("/v1/limit");
    session.print(encode(now), now.bandwidth == 0
                                   ? "The fleet has no bandwidth limit.\n"
                                   : fmt::format("All moves together write at most {}/s.\n",
                                                 format_size(now.bandwidth)));
    return done;
}

}  // namespace

void add_job_commands(Command& root, Session& session) {
    static JobOptions options;
    const auto for_job = [&](const char* name, const char* help, const Session::Action& action,
                             Format also = Format::table) {
        return session.add(root, name, help, action, also)
            .text("ID", "", "A move's or a batch's id", options.id)
            .required();
    };
    const auto posting = [&](const std::string& what, const char* help, const WaitOptions* waiting,
                             MoveState goal) {
        return for_job(what.c_str(), help, [&session, what, waiting, goal] {
            return order(session, options, {"POST", route_of(options.id, "/" + what)},
                         waiting != nullptr ? *waiting : WaitOptions{true}, goal);
        });
    };
    for_job(
        "show", "Show a job with its checks and timeline", [&] { return show(session, options); },
        Format::csv);
    auto wait = for_job("wait", "Wait for a job to end", [&] {
        return order(session, options, {"GET", route_of(options.id)}, options.waiting);
    });
    options.waiting.add_to(wait, false);
    auto cancel = posting("cancel", "Back out of what has not passed its commit point",
                          &options.waiting, MoveState::cancelled);
    options.waiting.add_to(cancel, true);
    auto retry =
        posting("retry", "Look again at a move that needs attention, or at what a batch left",
                &options.waiting, MoveState::complete);
    options.waiting.add_to(retry, true);
    for_job("pause", "Stop copying, and keep what is copied; a cutover under way goes on",
            [&] { return pause(session, options); });
    for_job("reschedule", "Change a batch's window, and keep what is copied", [&] {
        return reschedule(session, options);
    }).one("--window", "WINDOW", "As for `move`", [](const auto& text) {
          options.window = text;
      }).flag("--now", "Let the cutovers start at once", options.now);
    posting("resume", "Go on after a pause, or after a batch's --max-failures", nullptr,
            MoveState::complete);
    posting("forget", "End a move that needs attention, leaving every image as it is", nullptr,
            MoveState::failed);
    for_job("recover", "Merge the overlays of a guest whose QEMU or host died in the cutover",
            [&] { return recover(session, options); })
        .one("--keep", "IMAGE", "For images that diverged; overlay is the source with the overlay",
             [](const auto& text) { options.recover.keep = enum_named<Kept>(text); })
        .among({"source", "overlay", "destination"});
    session
        .add(root, "limit", "Show or change the bandwidth of the fleet, or change a job's",
             [&] { return limit(session, options); })
        .text("ID", "", "A move, or a batch for each of its moves; default: the fleet", options.id)
        .one("--bandwidth", "BYTES", "A second, such as 100M; 0 for no limit",
             [](const auto& text) { options.bandwidth = parse_size(text); })
        .one("--batch-bandwidth", "BYTES", "The same, for all of a batch's moves together",
             [](const auto& text) {
                 if (options.bandwidth)
                     throw Error(code::bad_request,
                                 "give one of --bandwidth and --batch-bandwidth");
                 options.bandwidth = parse_size(text);
                 options.shared = true;
             });
}

}  // namespace poolshift::cli
