#include "coordinator/server/api/api.hpp"

#include "coordinator/server/api/call.hpp"
#include "poolshift/support/log.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/url.hpp"

#include <fmt/core.h>

namespace poolshift {
namespace {

constexpr std::size_t max_event_text = 2000;

std::vector<Role> roles_with(api::Access access) {
    switch (access) {
        case api::Access::admin: return {Role::admin};
        case api::Access::operator_: return {Role::admin, Role::operator_};
        case api::Access::workflow: return {Role::admin, Role::operator_, Role::workflow};
        case api::Access::read_only:
            return {Role::admin, Role::operator_, Role::workflow, Role::read_only};
        case api::Access::member: return {Role::coordinator, Role::agent};
        case api::Access::coordinator: return {Role::coordinator};
        case api::Access::token: return {Role::joining};
        case api::Access::enrolled: break;
    }
    return {Role::admin,     Role::operator_,   Role::workflow,
            Role::read_only, Role::coordinator, Role::agent};
}

/// A deposed leader's failure is no refusal: the caller is to ask the new leader.
http::Response serve(const api::Endpoint& endpoint, const api::Call& call) try {
    require_role(call.request.peer, roles_with(endpoint.access));
    return endpoint.serve(call);
} catch (const Error& error) {
    const auto& leader = call.leader;
    const bool leads = leader.journal.open() && !leader.members.outranked_since(call.now);
    if (leads || error.code() == code::not_leader) throw;
    throw Error(code::not_leader, error.what(), "Ask again.");
}

bool changes(const api::Endpoint& endpoint, const api::Call& call) try {
    return endpoint.event != nullptr &&
           (endpoint.only_looks == nullptr || !endpoint.only_looks(call));
} catch (const Error&) {
    return true;
}

void end_event(const api::Call& call, EventOutcome outcome) {
    auto& event = call.event;
    event.outcome = outcome;
    event.result = printable(event.result.substr(0, max_event_text));
    log::info("events", fmt::format("{} asked: {} {}; {} {}", event.by, event.what, event.subject,
                                    name_of(outcome), event.result));
    try {
        if (call.leader.journal.open()) call.leader.journal.events.put(event);
    } catch (const Error& error) {
        // The caller must still hear what was done.
        log::warning("events", error.what());
    }
}

/// The event is stored before the route acts, so that no change goes unrecorded if the leader dies.
http::Response serve_and_record(const api::Endpoint& endpoint, const api::Call& call) {
    const auto& request = call.request;
    auto& journal = call.leader.journal;
    const auto note = percent_decode(request.header(note_header));
    call.event = {journal.moves.new_id(call.now),
                  call.now,
                  request.peer.name,
                  request.peer.role,
                  endpoint.event,
                  printable(call.id.substr(0, max_note_bytes)),
                  printable(request.body.substr(0, max_event_text)),
                  printable(note.substr(0, max_note_bytes))};
    journal.events.put(call.event);
    try {
        if (note.size() > max_note_bytes)
            throw Error(code::bad_request,
                        fmt::format("a note has at most {} bytes", max_note_bytes));
        auto response = serve(endpoint, call);
        if (!response.location.empty())
            call.event.subject = response.location.substr(response.location.rfind('/') + 1);
        end_event(call, call.event.outcome == EventOutcome::begun ? EventOutcome::done
                                                                  : call.event.outcome);
        return response;
    } catch (const std::exception& exception) {
        const auto error = as_error(exception);
        call.event.result = error.code() + ": " + error.what();
        end_event(call,
                  error.outcome() == Outcome::known ? EventOutcome::refused : EventOutcome::failed);
        throw;
    }
}

}  // namespace

http::Response serve_api(Leader& leader, const http::Request& request) {
    leader.journal.events.saw(request.peer);
    for (const auto endpoints :
         {api::fleet_endpoints(), api::job_endpoints(), api::hand_over_endpoints(),
          api::trust_endpoints(), api::journal_endpoints()}) {
        for (const auto& endpoint : endpoints) {
            const auto id = request.match(endpoint.route);
            if (!id) continue;
            const api::Call call{leader, request, *id};
            auto response =
                changes(endpoint, call) ? serve_and_record(endpoint, call) : serve(endpoint, call);
            response.body =
                with_warnings(response.body, request.ignored_parameters(call.parameters));
            return response;
        }
    }
    http::throw_no_route(request);
}

}  // namespace poolshift
