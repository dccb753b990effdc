// This file has the command `list`.

#include "coordinator/cli/history.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/cli/commands.hpp"
#include "coordinator/cli/describe.hpp"
#include "coordinator/cli/progress.hpp"
#include "coordinator/cli/table.hpp"
#include "coordinator/records/move_filter.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"
#include "poolshift/support/url.hpp"

namespace poolshift::cli {
namespace {

constexpr std::size_t longest_page = 1000;
constexpr Millis longest_search = std::chrono::minutes(1);

struct HistoryOptions {
    std::size_t limit = 100;
    std::string after{};
    bool batches = false;
    bool watch = false;
    MoveFilter::Terms terms{};
};

template <class Page>
int print_page(const Session& session, const Page& page, const std::string& text) {
    session.print(encode(page), text);
    if (page.next && session.format() == Format::table)
        fmt::print(stderr, "For older ones, add --after {}\n", *page.next);
    return done;
}

[[noreturn]] void watch(Session& session) {
    for (Progress progress(stdout);; real_clock().sleep(Millis(500))) {
        const auto all = session.get<Batch>("/v1/activity");
        session.format() == Format::json ? session.print(encode(all), "") : progress.show(all);
    }
}

std::string pools(const std::vector<PoolSpec>& all) {
    if (all.size() > 2)
        return fmt::format("{} and {} more", to_string(all.front()), all.size() - 1);
    std::vector<std::string> names;
    for (const auto& pool : all) names.push_back(to_string(pool));
    return join(names, ",");
}

int list_batches(Session& session, const HistoryOptions& options) {
    const auto page = session.get<BatchList>(
        fmt::format("/v1/batches?limit={}&after={}", options.limit, percent_encode(options.after)));
    std::vector<Row> rows{{"ID", "STATE", "FROM", "TO", "ASKED", "BY", "COPIED", "VOLUMES"}};
    for (const auto& batch : page.batches) {
        const auto order = batch.orders.empty() ? Order{} : batch.orders.front();
        rows.push_back({batch.id, std::string(name_of(batch.state)), pools(batch.from),
                        pools(batch.to), fmt::format("{:.16}Z", to_string(order.at)), order.by,
                        format_size(batch.bytes_copied), tally(batch)});
    }
    return print_page(session, page, table(rows));
}

/// Asks for page after page, since the leader reads only part of the history for each.
JobList search(Session& session, const HistoryOptions& options) {
    const MoveFilter filter(options.terms, real_clock().now());
    std::string terms;
    for (const auto& [key, text] : options.terms)
        terms += fmt::format("&{}={}", key, percent_encode(text));
    JobList found{.next = options.after};
    while (found.next && found.moves.size() < options.limit) {
        const auto page = session.get<JobList>(
            fmt::format("/v1/moves?limit={}&after={}{}", options.limit - found.moves.size(),
                        percent_encode(*found.next), terms),
            longest_search);
        // A coordinator of version 0.1 ignores the search terms.
        std::ranges::copy_if(page.moves, std::back_inserter(found.moves),
                             [&](const Job& job) { return filter.admits(job); });
        found.next = page.next;
    }
    return found;
}

/// Describes the move that last took a volume from this name, and each of its moves since.
std::string whereabouts(Session& session, ImageSpec image) {
    std::string text;
    for (std::string last;;) {
        auto moves =
            search(session, {.limit = longest_page,
                             .terms = {{"image", to_string(image)}, {"state", "complete"}}})
                .moves;
        std::erase_if(moves, [&](const Job& job) {
            return job.source != image || job.id <= last || job.work;
        });
        if (moves.empty()) return text;
        const auto& job = last.empty() ? moves.front() : moves.back();
        text +=
            printable(fmt::format("{} went to {} at {}. {} asked for that, in move {}.",
                                  to_string(image), to_string(job.destination),
                                  to_string(job.timeline.back().at), job.orders.at(0).by, job.id)) +
            "\n";
        image = job.destination;
        last = job.id;
    }
}

int list(Session& session, const HistoryOptions& options) {
    if (!options.terms.empty() && (options.watch || options.batches))
        throw Error(code::bad_request, "--watch and --batches take no filter");
    if (options.watch) watch(session);
    if (options.batches) return list_batches(session, options);
    const auto page = search(session, options);
    std::vector<Row> rows{{"ID", "STATE", "SOURCE", "DESTINATION", "COPIED", "PAUSE", "ASKED", "BY",
                           "BATCH", "WAITING"}};
    for (const auto& job : page.moves) {
        const auto order = job.orders.empty() ? Order{} : job.orders.front();
        rows.push_back({job.id, std::string(job.undone_by ? "undone" : name_of(job.state)),
                        to_string(job.source), to_string(job.destination),
                        format_size(job.bytes_copied), format_duration(job.pause_ms),
                        fmt::format("{:.16}Z", to_string(order.at)), order.by, job.batch,
                        job.waiting ? job.waiting->code : ""});
    }
    auto text = table(rows);
    if (const auto image = options.terms.find("image");
        image != options.terms.end() && image->second.find('/') != std::string::npos &&
        session.format() == Format::table)
        text += whereabouts(session, ImageSpec::parse(image->second));
    return print_page(session, page, text);
}

}  // namespace

std::string last_move_of(Session& session, const ImageSpec& image) {
    const auto moves =
        search(session, {.terms = {{"image", to_string(image)}, {"state", "complete"}}}).moves;
    const auto last = std::ranges::find_if(moves, [](const Job& job) { return !job.work; });
    if (last != moves.end()) return last->id;
    throw Error(code::not_found, "the history has no complete move of " + to_string(image),
                "See `poolshift list`.");
}

void add_history_commands(Command& root, Session& session) {
    static HistoryOptions options;
    auto command = session.add(root, "list", "List moves, newest first",
                               [&] { return list(session, options); });
    const auto filter = [&](const std::string& key, const char* kind, const char* help) {
        command.one("--" + key, kind, help, [key](const auto& text) { options.terms[key] = text; });
    };
    filter("state", "STATE", "Only moves in this state");
    filter("pool", "POOL", "Only those from or to this pool");
    filter("image", "IMAGE", "Only those from or to this name; with its pool, also where it went");
    filter("domain", "NAME", "Only those of this guest's disks");
    filter("host", "NAME", "Only those of guests on this host");
    filter("since", "TIME", "Only those asked for since 7d, 2026-03-01 or 2026-03-01T22:00Z");
    filter("until", "TIME", "Only those asked for before then");
    command.flag("--batches", "List batches instead", options.batches)
        .flag("--watch", "Show all that is under way, until Ctrl-C", options.watch)
        .one(
            "--limit", "N", "Default: 100",
            [](const auto& text) { options.limit = parse_count("--limit", text, 1, longest_page); })
        .text("--after", "ID", "The page of those older than this", options.after);
}

}  // namespace poolshift::cli
