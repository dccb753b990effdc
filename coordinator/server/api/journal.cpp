// These routes are about the journal itself: its record of requests, its users and its place.

#include "coordinator/records/move_filter.hpp"
#include "coordinator/server/api/call.hpp"
#include "poolshift/ceph/ceph.hpp"

namespace poolshift::api {
namespace {

constexpr std::size_t most_events = 1000;

http::Response list_events(const Call& call) {
    const auto limit = call.number("limit", 100, 1, most_events);
    const auto since = call.text("since");
    EventList page{call.leader.journal.events.list(
        call.text("after").value_or(""), since ? moment(*since, call.now) : Time(), limit + 1)};
    if (page.events.size() > limit) {
        page.events.pop_back();
        page.next = page.events.back().id;
    }
    return ok(page);
}

/// This leader steps down, and any coordinator may lead in the new pool. A repeated request finds
/// the journal there.
http::Response move_journal(const Call& call) {
    auto& leader = call.leader;
    const auto to = call.body<StateMove>().to;
    if (to.name.empty() || !to.space.empty())
        throw Error(code::bad_request, "the journal needs a pool, without a namespace");
    call.event.subject = to_string(to);
    if (to == leader.journal_pool) return ok(StatePlace{to});
    if (const auto levels = leader.journal.levels.get(); levels.oldest < 3 || levels.writing < 3)
        throw Error(code::needs_level_3, "the journal can be moved only with the fleet at level 3");
    const auto storage = leader.ceph.connect();
    require_pool(*storage, to);
    if (std::ranges::count(storage->survey({}).pools, to, &SurveyedPool::pool) > 0) {
        throw Error(
            code::conflict,
            to_string(to) + " is a pool for RBD, and whoever can write the journal is trusted",
            "Make a pool for the journal alone, as docs/install.md does.");
    }
    auto last = call.event;
    last.outcome = EventOutcome::done;
    leader.journal.move_to(*ceph::open_store(leader.config()->clusters, to),
                           {leader.journal_pool, to, last.id}, last);
    return ok(StatePlace{to});
}

constexpr Endpoint journal_routes[]{
    {"GET /v1/events", Access::read_only, list_events},
    {"GET /v1/users", Access::read_only,
     [](const Call& call) { return ok(UserList{call.leader.journal.events.users()}); }},
    {"GET /v1/state", Access::read_only,
     [](const Call& call) { return ok(StatePlace{call.leader.journal_pool}); }},
    {"POST /v1/state/move", Access::admin, move_journal, "state move"},
};

}  // namespace

std::span<const Endpoint> journal_endpoints() { return journal_routes; }

}  // namespace poolshift::api
