// These routes are about certificates and their authority.

#include <fmt/core.h>

#include "coordinator/fleet/enrolment.hpp"
#include "coordinator/server/api/call.hpp"

namespace poolshift::api {
namespace {

http::Response token(const Call& call) {
    const auto request = call.body<TokenRequest>();
    const auto made = make_token(call.leader.issuer, request, call.now);
    log::info("fleet", call.request.peer.name + " has made a token for " + request.name);
    return ok(made);
}

template <auto issue>
http::Response certify(const Call& call) {
    const auto& peer = call.request.peer;
    const auto issued = issue(call.leader.issuer, peer, call.body<CertificateRequest>(),
                              call.leader.config()->coordinator->certificate_lifetime, call.now);
    const auto renewed = trust::describe(issued.certificate);
    if (renewed.issuer != peer.issuer) {
        log::info("fleet", fmt::format("the {} {} has gone over to the new authority",
                                       name_of(renewed.role), renewed.name));
    }
    call.leader.members.called_by(renewed);
    return ok(issued);
}

http::Response authority_status(const Call& call) {
    return ok(call.leader.members.authority_status(call.leader.issuer.stored()));
}

/// A repeated request finds the replacement under way, and changes nothing.
http::Response replace_authority(const Call& call) {
    call.body<Nothing>();
    const auto& issuer = call.leader.issuer;
    issuer.change([&] {
        const auto present = issuer.with_key();
        return present.previous ? present : trust::successor_of(present, call.now);
    });
    log::info("fleet", call.request.peer.name + " replaces the authority");
    return authority_status(call);
}

http::Response finish_replacement(const Call& call) {
    const auto request = call.body<FinishRequest>();
    call.leader.issuer.change([&] {
        const auto status = call.leader.members.authority_status(call.leader.issuer.stored());
        if (status.replacing && !status.waiting_for.empty() && !request.force) {
            throw Error(code::conflict,
                        fmt::format("that would lock out {:.2000}", join(status.waiting_for)),
                        "Bring each member up, and have each user run `poolshift renew`. With "
                        "--force, they have to join again.");
        }
        if (status.replacing && !call.leader.members.knows_users() && !request.force) {
            throw Error(code::conflict, "the leader is new, and may not have heard from every user",
                        "Try again in a minute.");
        }
        auto authority = call.leader.issuer.stored();
        authority.previous.reset();
        return authority;
    });
    log::info("fleet", call.request.peer.name + " ends the trust in the earlier authority");
    return authority_status(call);
}

constexpr Endpoint trust_routes[]{
    {"POST /v1/tokens", Access::admin, token},
    {"POST /v1/join", Access::token, certify<redeem_token>},
    {"POST /v1/renew", Access::enrolled, certify<renew_certificate>},
    {"POST /v1/authority/key", Access::coordinator,
     [](const Call& call) { return ok(call.leader.issuer.exchange(call.body<AuthorityKey>())); }},
    {"GET /v1/authority", Access::read_only, authority_status},
    {"POST /v1/authority/replace", Access::admin, replace_authority},
    {"POST /v1/authority/finish", Access::admin, finish_replacement},
};

}  // namespace

std::span<const Endpoint> trust_endpoints() { return trust_routes; }

}  // namespace poolshift::api
