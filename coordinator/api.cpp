#include "coordinator/api.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "poolshift/model/codec.hpp"
#include "poolshift/model/text.hpp"

namespace poolshift {
namespace {

constexpr unsigned accepted = 202;
constexpr std::size_t max_key_bytes = 200;
constexpr std::size_t max_page = 1000;
constexpr std::size_t max_wait_ms = 1000;

template <class Value>
Value body(const http::Request& request) {
    return decode<Value>(trim(request.body).empty() ? "{}" : request.body, Reading::request);
}

template <class Value>
http::Response ok(const Value& value) {
    return {200, encode(value)};
}

std::size_t number(const http::Request& request, std::string_view name, std::size_t fallback,
                   std::size_t least, std::size_t most) {
    const auto text = request.query(name);
    if (!text) return fallback;
    std::size_t value = 0;
    const char* end = text->data() + text->size();
    const auto [rest, error] = std::from_chars(text->data(), end, value);
    if (error != std::errc() || rest != end || value < least || value > most) {
        throw Error(code::bad_request,
                    fmt::format("`{}` must be a number from {} to {}", name, least, most));
    }
    return value;
}

http::Response submit(Leader& leader, const http::Request& request) {
    const auto key = request.header("idempotency-key");
    if (key.size() > max_key_bytes || printable(key) != key) {
        throw Error(
            code::bad_request,
            fmt::format("an idempotency key is printable text of at most {} bytes", max_key_bytes));
    }
    const auto record = leader.submit(body<MoveRequest>(request), key);
    return {accepted, encode(job_of(record)), "/v1/moves/" + record.id};
}

/// Newest first, the unfinished among the others.
JobList list(const Journal& journal, const http::Request& request) {
    const auto limit = number(request, "limit", 100, 1, max_page);
    const auto after = request.query("after").value_or("");
    auto records = journal.unfinished();
    std::erase_if(records,
                  [&](const MoveRecord& record) { return !after.empty() && record.id >= after; });
    const auto history = journal.history(after, limit + 1);
    records.insert(records.begin(), history.begin(), history.end());
    std::ranges::stable_sort(records, std::greater(), &MoveRecord::id);
    JobList page;
    for (const auto& record : records) {
        if (!page.moves.empty() && page.moves.back().id == record.id) continue;
        if (page.moves.size() == limit) {
            page.next = page.moves.back().id;
            break;
        }
        page.moves.push_back(job_of(record));
    }
    return page;
}

std::optional<http::Response> serve_moves(Leader& leader, const http::Request& request) {
    if (request.match("POST /v1/moves")) return submit(leader, request);
    if (request.match("POST /v1/plans")) return ok(leader.plan(body<MoveRequest>(request)));
    if (request.match("GET /v1/moves")) return ok(list(leader.journal(), request));
    if (const auto id = request.match("GET /v1/moves/*")) {
        return ok(job_of(leader.journal().await_rest(
            *id, Millis(number(request, "wait_ms", 0, 0, max_wait_ms)))));
    }
    for (const auto& [route, change] : {std::pair{"POST /v1/moves/*/cancel", &request_cancel},
                                        {"POST /v1/moves/*/retry", &request_retry},
                                        {"POST /v1/moves/*/forget", &request_forget}}) {
        if (const auto id = request.match(route))
            return http::Response{accepted, encode(job_of(leader.command(*id, change)))};
    }
    return std::nullopt;
}

}  // namespace

http::Response serve_api(Leader& leader, const std::string& own_name,
                         const http::Request& request) {
    if (request.match("POST /v1/fleet/heartbeat"))
        return ok(leader.heartbeat(decode<Heartbeat>(request.body)));
    if (auto response = serve_moves(leader, request)) return std::move(*response);
    if (request.match("POST /v1/audits")) return ok(leader.audit(body<AuditFilter>(request)));
    if (request.match("GET /v1/audits/latest")) {
        if (auto report = leader.journal().last_audit()) return {200, std::move(*report)};
        throw Error(code::not_found, "no scheduled audit has run",
                    "Set verify_every under [coordinator].");
    }
    if (request.match("POST /v1/repairs")) return ok(leader.repair(body<RepairRequest>(request)));
    if (request.match("POST /v1/purges"))
        return ok(leader.purge(body<PurgeRequest>(request).dry_run));
    if (const auto name = request.match("DELETE /v1/fleet/members/*")) {
        leader.members().remove(*name, request.query("force") == "true");
    } else if (!request.match("GET /v1/fleet")) {
        http::throw_no_route(request);
    }
    return ok(FleetStatus{own_name, leader.members().status()});
}

}  // namespace poolshift
