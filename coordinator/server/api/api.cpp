#include "coordinator/server/api/api.hpp"

#include "coordinator/server/api/call.hpp"

namespace poolshift {
namespace {

std::vector<Role> roles_with(api::Access access) {
    switch (access) {
        case api::Access::admin: return {Role::admin};
        case api::Access::workflow: return {Role::admin, Role::workflow};
        case api::Access::read_only: return {Role::admin, Role::workflow, Role::read_only};
        case api::Access::member: return {Role::coordinator, Role::agent};
        case api::Access::coordinator: return {Role::coordinator};
        case api::Access::token: return {Role::joining};
        case api::Access::enrolled: break;
    }
    return {Role::admin, Role::workflow, Role::read_only, Role::coordinator, Role::agent};
}

/// A deposed leader's failure is no refusal: the caller is to ask the new leader.
http::Response serve(const api::Endpoint& endpoint, const api::Call& call) try {
    return endpoint.serve(call);
} catch (const Error& error) {
    const auto& leader = call.leader;
    const bool leads = leader.journal.open() && !leader.members.outranked_since(call.now);
    if (leads || error.code() == code::not_leader) throw;
    throw Error(code::not_leader, error.what(), "Ask again.");
}

}  // namespace

http::Response serve_api(Leader& leader, const http::Request& request) {
    for (const auto endpoints : {api::fleet_endpoints(), api::job_endpoints(),
                                 api::hand_over_endpoints(), api::trust_endpoints()}) {
        for (const auto& endpoint : endpoints) {
            const auto id = request.match(endpoint.route);
            if (!id) continue;
            require_role(request.peer, roles_with(endpoint.access));
            const api::Call call{leader, request, *id};
            auto response = serve(endpoint, call);
            response.body =
                with_warnings(response.body, request.ignored_parameters(call.parameters));
            return response;
        }
    }
    http::throw_no_route(request);
}

}  // namespace poolshift
