#include "coordinator/api/api.hpp"

#include "coordinator/api/call.hpp"

namespace poolshift {
namespace {

std::vector<Role> roles_with(api::Access access) {
    switch (access) {
        case api::Access::admin: return {Role::admin};
        case api::Access::workflow: return {Role::admin, Role::workflow};
        case api::Access::read_only: return {Role::admin, Role::workflow, Role::read_only};
        case api::Access::member: return {Role::coordinator, Role::agent};
        case api::Access::token: return {Role::joining};
        case api::Access::enrolled: break;
    }
    return {Role::admin, Role::workflow, Role::read_only, Role::coordinator, Role::agent};
}

}  // namespace

http::Response serve_api(Leader& leader, const http::Request& request) {
    for (const auto endpoints : {api::fleet_endpoints(), api::job_endpoints()}) {
        for (const auto& endpoint : endpoints) {
            const auto id = request.match(endpoint.route);
            if (!id) continue;
            require_role(request.peer, roles_with(endpoint.access));
            const api::Call call{leader, request, *id};
            auto response = endpoint.serve(call);
            response.body = with_warnings(response.body, request.passed_over(call.parameters));
            return response;
        }
    }
    http::throw_no_route(request);
}

}  // namespace poolshift
