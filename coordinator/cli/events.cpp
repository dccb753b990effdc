// This file has the commands `events` and `users`.

#include <fmt/core.h>

#include "coordinator/cli/commands.hpp"
#include "coordinator/cli/input/csv.hpp"
#include "coordinator/cli/table.hpp"
#include "coordinator/records/events.hpp"
#include "coordinator/records/move_filter.hpp"
#include "poolshift/support/units.hpp"
#include "poolshift/support/url.hpp"

namespace poolshift::cli {
namespace {

constexpr std::size_t events_a_page = 1000;
constexpr std::size_t most_events = 1'000'000;

struct EventOptions {
    std::optional<Time> since{};
    std::optional<std::size_t> limit{};
    std::string after{};
};

EventList read_events(Session& session, const EventOptions& options) {
    const auto limit = options.limit.value_or(options.since ? most_events : 100);
    EventList all{.next = options.after};
    while (all.next && all.events.size() < limit) {
        const auto page = session.get<EventList>(fmt::format(
            "/v1/events?limit={}&after={}{}", std::min(events_a_page, limit - all.events.size()),
            percent_encode(*all.next),
            options.since ? "&since=" + percent_encode(to_string(*options.since)) : ""));
        all.events.insert(all.events.end(), page.events.begin(), page.events.end());
        all.next = page.next;
    }
    return all;
}

int list_events(Session& session, const EventOptions& options) {
    const auto all = read_events(session, options);
    auto csv = csv_line(
        {"id", "at", "by", "role", "what", "subject", "note", "outcome", "result", "request"});
    std::vector<Row> rows{{"AT", "BY", "WHAT", "SUBJECT", "NOTE", "OUTCOME", "RESULT"}};
    for (const auto& event : all.events) {
        const std::string outcome(name_of(event.outcome));
        rows.push_back({fmt::format("{:.19}Z", to_string(event.at)), event.by, event.what,
                        event.subject, event.note, outcome, event.result});
        csv +=
            csv_line({event.id, to_string(event.at), event.by, std::string(name_of(event.role)),
                      event.what, event.subject, event.note, outcome, event.result, event.request});
    }
    session.print(encode(all), session.format() == Format::csv ? csv : table(rows));
    if (all.next && session.format() != Format::json)
        fmt::print(stderr, "For older ones, add --after {}\n", *all.next);
    return done;
}

int list_users(Session& session) {
    const auto all = session.get<UserList>("/v1/users");
    std::vector<Row> rows{{"NAME", "ROLE", "CERTIFICATE"}};
    for (const auto& user : all.users) {
        rows.push_back(
            {user.name, std::string(name_of(user.role)),
             fmt::format("{} {:.10}", user.expires < real_clock().now() ? "expired on" : "until",
                         to_string(user.expires))});
    }
    session.print(encode(all), table(rows));
    return done;
}

}  // namespace

void add_event_commands(Command& root, Session& session) {
    static EventOptions options;
    session
        .add(
            root, "events", "List who asked for which change, newest first",
            [&] { return list_events(session, options); }, Format::csv)
        .one("--since", "TIME", "All since 7d, 2026-03-01 or 2026-03-01T22:00Z",
             [](const auto& text) { options.since = moment(text, real_clock().now()); })
        .one("--limit", "N", "Default: 100, without --since",
             [](const auto& text) { options.limit = parse_count("--limit", text, 1, most_events); })
        .text("--after", "ID", "The page of those older than this", options.after);
    session.add(root, "users", "List the enrolled people and workflows",
                [&] { return list_users(session); });
}

}  // namespace poolshift::cli
