// These routes are about moves and batches.

#include <fmt/core.h>

#include <set>

#include "coordinator/batch/orders.hpp"
#include "coordinator/batch/summary.hpp"
#include "coordinator/move/recover/recover.hpp"
#include "coordinator/records/move_filter.hpp"
#include "coordinator/server/api/call.hpp"
#include "poolshift/model/storage/storage.hpp"
#include "poolshift/support/parallel.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift::api {
namespace {

constexpr std::size_t max_key_bytes = 200;
constexpr std::size_t max_page = 1000;
constexpr std::size_t max_searched = 5000;
constexpr std::size_t max_wait_ms = 1000;
constexpr std::size_t report_threads = 8;

/// Words two pools, or two images, for an event.
std::string way(const auto& from, const auto& to) {
    return to_string(from) + (from == to ? " in place" : " to " + to_string(to));
}

http::Response submit_move(const Call& call) {
    require_may_start(call.request.peer);
    const auto key = call.request.header("idempotency-key");
    if (key.size() > max_key_bytes || printable(key) != key) {
        throw Error(
            code::bad_request,
            fmt::format("an idempotency key is printable text of at most {} bytes", max_key_bytes));
    }
    const auto request = call.body<MoveRequest>();
    const auto order = call.order(request.undo ? "undo" : "move");
    call.event.subject =
        printable(request.undo.value_or(to_string(request.source)).substr(0, max_key_bytes));
    const auto earlier = call.flag("if_needed") && !request.undo
                             ? call.leader.intake.earlier(request)
                             : std::nullopt;
    const auto move = earlier ? *earlier : call.leader.intake.submit(request, key, order);
    call.event.result = way(move.request.source, move.route.destination.image);
    call.leader.schedule();
    return {accepted, encode(call.leader.dispatcher.describe(move)), "/v1/moves/" + move.id};
}

std::size_t page_limit(const Call& call) { return call.number("limit", 100, 1, max_page); }

/// A search that has read `max_searched` records stops, and its page then has a `next` however
/// short it is.
http::Response list_moves(const Call& call) {
    const auto limit = page_limit(call);
    MoveFilter::Terms terms;
    for (const auto* key : MoveFilter::keys) {
        if (auto text = call.text(key)) terms[key] = std::move(*text);
    }
    const MoveFilter filter(terms, call.now);
    const auto step = terms.empty() ? limit + 1 : max_page;
    auto after = call.text("after").value_or("");
    std::vector<Job> found;
    for (std::size_t read = 0; read < max_searched; read += step) {
        const auto records = call.leader.journal.history.moves(after, step);
        for (const auto& record : records) {
            if (filter.has_passed(record.id)) return ok(JobList{std::move(found)});
            if (auto job = call.leader.dispatcher.describe(record); filter.admits(job)) {
                if (found.size() == limit) return ok(JobList{std::move(found), after});
                found.push_back(std::move(job));
            }
            after = record.id;
        }
        if (records.size() < step) return ok(JobList{std::move(found)});
    }
    return ok(JobList{std::move(found), after});
}

http::Response list_batches(const Call& call) {
    const auto limit = page_limit(call);
    auto records = call.leader.journal.history.batches(call.text("after").value_or(""), limit + 1);
    BatchList page;
    if (records.size() > limit) {
        records.pop_back();
        page.next = records.back().id;
    }
    for (const auto& record : records)
        page.batches.push_back(call.leader.dispatcher.describe(record));
    return ok(page);
}

void await_rest(const Call& call) {
    // The wait counts from the request's arrival, so queued requests do not hold up later ones.
    const auto end = call.request.arrived + Millis(call.number("wait_ms", 0, 0, max_wait_ms));
    call.leader.journal.moves.await_rest(call.id, end - call.now);
}

http::Response show_move(const Call& call) {
    await_rest(call);
    return ok(call.job());
}

/// Returns the order that the last part of the path names.
Order order_in(const Call& call) {
    const auto path = call.request.path();
    return call.order(path.substr(path.rfind('/') + 1));
}

Limit limit_in(const Call& call) {
    const auto limit = call.body<Limit>();
    check_bandwidth(limit.bandwidth);
    call.event.result = limit.bandwidth == 0 ? "no limit" : format_size(limit.bandwidth) + "/s";
    return limit;
}

std::string window_in(const Call& call) {
    const auto window = call.body<Reschedule>().window;
    if (!window) throw Error(code::bad_request, "give a `window`, which is empty for now");
    call.event.result = window->empty() ? "now" : *window;
    return *window;
}

/// An operator can ask these things of a move or a batch that is under way.
enum class Verb { cancel, retry, forget, pause, resume, limit, reschedule };

template <Verb verb>
http::Response order_move(const Call& call) {
    const auto job = call.job();
    require_part(call.caller(job), job);
    const auto order = order_in(call);
    const auto move = call.leader.journal.moves.modify(call.id, [&](MoveRecord& stored) {
        if (verb == Verb::cancel) request_cancel(stored, call.now);
        if (verb == Verb::retry) request_retry(stored, call.now);
        if (verb == Verb::forget) request_forget(stored, call.now);
        if (verb == Verb::pause || verb == Verb::resume) request_pause(stored, verb == Verb::pause);
        if (verb == Verb::limit) request_limit(stored, limit_in(call).bandwidth);
        note_order(stored.asked.orders, order);
    });

    call.leader.schedule();
    return {accepted, encode(call.leader.dispatcher.describe(move))};
}

http::Response recover_move(const Call& call) {
    auto& leader = call.leader;
    const auto request = call.body<RecoverRequest>();
    recover_guest({leader.journal.moves,
                   leader.members,
                   {*leader.ceph.connect(), real_clock(), leader.effects},
                   order_in(call)},
                  call.id, request);
    leader.schedule();
    return ok(call.job());
}

http::Response plan_of_batch(const Call& call) {
    const auto request = call.body<BatchRequest>();
    BatchPlan plan;
    call.leader.intake.plan([&](const Planning& planning) {
        const auto& journal = call.leader.journal;
        const auto selection = select_sources(request, planning, journal);
        auto planned = plan_batch(selection.images, request, planning, journal);
        for (auto& one : planned) refuse_if_taken(one.entry, journal.moves);
        add_left_out(planned, request);
        plan = summarise(planned, planning, journal.history.moves({}, max_page),
                         lower_limit(journal.fleet.bandwidth(), request.bandwidth.value_or(0)));
        plan.warnings = warnings_of(selection, planned);
        plan.changes = changes_of(planned);
        plan.request = request;
        plan.request->approved.reset();
    });
    return ok(plan);
}

http::Response batch_accepted(const Call& call, const std::string& id) {
    call.leader.schedule();
    return {accepted, encode(call.leader.dispatcher.describe(call.leader.journal.batches.get(id))),
            "/v1/batches/" + id};
}

http::Response submit_as_batch(const Call& call) {
    require_may_start(call.request.peer);
    const auto request = call.body<BatchRequest>();
    const auto order = call.order(request.drain || request.cluster ? "drain"
                                  : request.undo                   ? "undo"
                                  : request.move.reconnects()      ? "reconnect"
                                                                   : "move");
    if (request.approved) call.event.what = "apply";
    call.event.subject =
        printable(request.undo.value_or(request.drain ? to_string(*request.drain) : "")
                      .substr(0, max_key_bytes));
    std::string id;
    call.leader.intake.plan([&](const Planning& planning) {
        id = submit_batch(call.leader.journal, request, order, planning);
    });
    const auto entries = call.leader.journal.batches.entries(id);
    std::set<std::string> ways;
    for (const auto& entry : entries) {
        if (!entry.move.empty()) ways.insert(way(entry.source.pool, entry.destination.pool));
    }
    call.event.result =
        fmt::format("{} images: {}", entries.size(), join({ways.begin(), ways.end()}));
    return batch_accepted(call, id);
}

http::Response show_batch(const Call& call) {
    await_rest(call);
    const auto& journal = call.leader.journal;
    const auto record = journal.batches.get(call.id);
    auto batch = call.leader.dispatcher.describe(record);
    if (!call.flag("entries")) return ok(batch);
    batch.entries = journal.batches.entries(call.id);
    call.leader.dispatcher.explain(batch.entries);
    for_each_index(batch.entries.size(), report_threads, [&](std::size_t index) {
        auto& entry = batch.entries[index];
        const auto move = entry.move.empty() ? std::nullopt : journal.moves.look_up(entry.move);
        if (!move) return;
        entry.work = move->route.plan.work;
        entry.report = report_of(*move, journal.retired.index());
    });
    if (record.request.drain && batch.counts.unfinished() == 0)
        batch.pins = blockers_of(*record.request.drain, batch.entries, journal.retired.index(),
                                 *call.leader.ceph.connect());
    return ok(batch);
}

template <Verb verb>
http::Response order_batch(const Call& call) {
    const auto order = order_in(call);
    auto& journal = call.leader.journal;
    const auto batch = journal.batches.get(call.id);
    require_owner(call.request.peer, batch.id, batch.orders, batch.request.move.hand_over);
    if (verb == Verb::cancel) cancel_batch(journal, call.id, order);
    if (verb == Verb::pause || verb == Verb::resume)
        pause_batch(journal, call.id, order, verb == Verb::pause);
    if (verb == Verb::limit) limit_batch(journal, call.id, order, limit_in(call));
    if (verb == Verb::reschedule) reschedule_batch(journal, call.id, order, window_in(call));
    if (verb == Verb::retry)
        call.leader.intake.plan(
            [&](const Planning& planning) { retry_batch(journal, call.id, order, planning); });
    return batch_accepted(call, call.id);
}

http::Response show_limit(const Call& call) {
    return ok(Limit{call.leader.journal.fleet.bandwidth()});
}

http::Response set_limit(const Call& call) {
    call.leader.journal.fleet.modify(
        [&](FleetRecord& fleet) { fleet.bandwidth = limit_in(call).bandwidth; });
    return show_limit(call);
}

constexpr Endpoint job_routes[]{
    {"POST /v1/plans", Access::read_only,
     [](const Call& call) {
         const auto& intake = call.leader.intake;
         return ok(intake.route(intake.resolved(call.body<MoveRequest>())).plan);
     }},
    {"POST /v1/moves", Access::workflow, submit_move, "move"},
    {"GET /v1/moves", Access::read_only, list_moves},
    {"GET /v1/moves/*", Access::read_only, show_move},
    {"POST /v1/moves/*/cancel", Access::workflow, order_move<Verb::cancel>, "cancel"},
    {"POST /v1/moves/*/retry", Access::workflow, order_move<Verb::retry>, "retry"},
    {"POST /v1/moves/*/pause", Access::workflow, order_move<Verb::pause>, "pause"},
    {"POST /v1/moves/*/resume", Access::workflow, order_move<Verb::resume>, "resume"},
    {"POST /v1/moves/*/limit", Access::workflow, order_move<Verb::limit>, "limit"},
    {"POST /v1/moves/*/forget", Access::admin, order_move<Verb::forget>, "forget"},
    {"POST /v1/moves/*/recover", Access::admin, recover_move, "recover"},
    {"POST /v1/batch-plans", Access::read_only, plan_of_batch},
    {"POST /v1/batches", Access::workflow, submit_as_batch, "batch"},
    {"GET /v1/batches", Access::read_only, list_batches},
    {"GET /v1/batches/*", Access::read_only, show_batch},
    {"POST /v1/batches/*/cancel", Access::workflow, order_batch<Verb::cancel>, "cancel"},
    {"POST /v1/batches/*/retry", Access::workflow, order_batch<Verb::retry>, "retry"},
    {"POST /v1/batches/*/pause", Access::workflow, order_batch<Verb::pause>, "pause"},
    {"POST /v1/batches/*/resume", Access::workflow, order_batch<Verb::resume>, "resume"},
    {"POST /v1/batches/*/limit", Access::workflow, order_batch<Verb::limit>, "limit"},
    {"POST /v1/batches/*/reschedule", Access::workflow, order_batch<Verb::reschedule>,
     "reschedule"},
    {"GET /v1/activity", Access::read_only,
     [](const Call& call) { return ok(call.leader.dispatcher.activity()); }},
    {"GET /v1/limit", Access::read_only, show_limit},
    {"POST /v1/limit", Access::operator_, set_limit, "limit"},
};

}  // namespace

std::span<const Endpoint> job_endpoints() { return job_routes; }

}  // namespace poolshift::api
