// These routes are about certificates and their authority.

#include <fmt/core.h>

#include "coordinator/fleet/enrolment.hpp"
#include "coordinator/server/api/call.hpp"

namespace poolshift::api {
namespace {

http::Response token(const Call& call) {
    const auto request = call.body<TokenRequest>();
    const auto made = make_token(call.leader.issuer, request, call.now);
    auto names = request.more_names.value_or(std::vector<std::string>());
    names.insert(names.begin(), request.name);
    call.event.result = fmt::format("for the role {}: {}", name_of(request.role), join(names));
    return ok(made);
}

Millis certificate_lifetime(const Call& call) {
    return call.leader.config()->coordinator->certificate_lifetime;
}

http::Response certified(const Call& call, const Certificate& issued) {
    const auto& peer = call.request.peer;
    const auto renewed = trust::describe(issued.certificate);
    if (renewed.issuer != peer.issuer) {
        log::info("fleet", fmt::format("the {} {} has gone over to the new authority",
                                       name_of(renewed.role), renewed.name));
    }
    call.leader.members.called_by(renewed);
    call.leader.journal.events.saw(renewed);
    call.event.result = fmt::format("{} has the role {}", renewed.name, name_of(renewed.role));
    return ok(issued);
}

http::Response redeem(const Call& call) {
    const auto& peer = call.request.peer;
    return certified(
        call, redeem_token(call.leader.issuer, peer, call.text("name").value_or(peer.name),
                           call.body<CertificateRequest>(), certificate_lifetime(call), call.now));
}

http::Response renewal(const Call& call) {
    return certified(call, renew_certificate(call.leader.issuer, call.request.peer,
                                             call.body<CertificateRequest>(),
                                             certificate_lifetime(call), call.now));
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

    return authority_status(call);
}

constexpr Endpoint trust_routes[]{
    {"POST /v1/tokens", Access::admin, token, "token"},
    {"POST /v1/join", Access::token, redeem, "join"},
    {"POST /v1/renew", Access::enrolled, renewal},
    {"POST /v1/authority/key", Access::coordinator,
     [](const Call& call) { return ok(call.leader.issuer.exchange(call.body<AuthorityKey>())); }},
    {"GET /v1/authority", Access::read_only, authority_status},
    {"POST /v1/authority/replace", Access::admin, replace_authority, "authority replace"},
    {"POST /v1/authority/finish", Access::admin, finish_replacement, "authority finish"},
};

}  // namespace

std::span<const Endpoint> trust_endpoints() { return trust_routes; }

}  // namespace poolshift::api
