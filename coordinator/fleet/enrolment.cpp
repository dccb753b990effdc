#include "coordinator/fleet/enrolment.hpp"

#include <fmt/core.h>

#include <set>

#include "poolshift/model/codec.hpp"
#include "poolshift/model/levels.hpp"
#include "poolshift/support/encoding.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

constexpr std::size_t max_invitations = 2000;
constexpr std::size_t max_hosts = 16;
constexpr Millis longest_token = std::chrono::days(7);

Certificate issue(const Issuer& issuer, const std::string& name, Role role,
                  const CertificateRequest& request, Millis lifetime, Time now) {
    if (request.hosts.size() > max_hosts)
        throw Error(code::bad_request,
                    fmt::format("a certificate names at most {} hosts", max_hosts));
    // Anyone else with a host name could pose as a coordinator to a client such as curl.
    const auto hosts = role == Role::coordinator ? request.hosts : std::vector<std::string>();
    trust::Grant grant{name, role, hosts, lifetime};
    // An agent may have heard of a coordinator's removal, and not yet of its return.
    for (const auto& revocation : issuer.journal.revoked()) {
        if (role == Role::coordinator && revocation.name == name)
            grant.not_before = revocation.at + std::chrono::seconds(1);
    }
    const auto authority = issuer.with_key();
    try {
        return {trust::issue(authority, grant, request.public_key, now), authority.announced()};
    } catch (const Error& error) {
        if (error.code() != code::untrusted) throw;
        throw Error(code::bad_request, error.what());
    }
}

/// A token's certificate has its first name.
std::string invitation_key(const std::string& token_key, const std::string& first,
                           const std::string& name) {
    return name == first ? token_key : token_key + " " + name;
}

std::string token_of(const std::string& invitation_key) {
    return invitation_key.substr(0, invitation_key.find(' '));
}

}  // namespace

TokenReply make_token(const Issuer& issuer, const TokenRequest& request, Time now) {
    auto& journal = issuer.journal;
    std::set names{request.name};
    if (request.more_names) names.insert(request.more_names->begin(), request.more_names->end());
    for (const auto& name : names) trust::check_member_name(name);
    if (request.role == Role::joining) throw Error(code::bad_request, "a token needs another role");
    if (request.role == Role::operator_ && fleet_level().writing < 3)
        throw Error(code::needs_level_3, "the role operator needs the fleet at level 3");
    if (request.lifetime_ms < std::chrono::seconds(1) || request.lifetime_ms > longest_token)
        throw Error(code::bad_request, "a token lasts from 1s to 7d");
    if (names.size() > max_invitations)
        throw Error(code::bad_request,
                    fmt::format("a token has at most {} names", max_invitations));
    Token token{issuer.stored().trusted(), "", trust::new_key(), request.role};
    if (names.size() > 1) token.shared = true;
    for (const auto& member : journal.members()) {
        if (member.role == Role::coordinator) token.coordinators.push_back(member.url);
        if (!names.contains(member.name) || member.role == request.role) continue;
        throw Error(code::conflict,
                    fmt::format("the {} at {} is called {} already", name_of(member.role),
                                member.url, member.name),
                    "Choose another name.");
    }
    token.certificate = issue(issuer, request.name, Role::joining, {trust::public_part(token.key)},
                              request.lifetime_ms, now)
                            .certificate;
    const auto expires = now + request.lifetime_ms;
    journal.modify([&](FleetRecord& fleet) {
        std::erase_if(fleet.invitations, [&](const auto& one) { return one.second.expires < now; });
        if (fleet.invitations.size() + names.size() > max_invitations) {
            throw Error(
                code::busy,
                fmt::format("tokens may name {} members until they expire", max_invitations),
                "Wait, and give later ones a shorter --lifetime.");
        }
        const auto key = trust::describe(token.certificate).key;
        for (const auto& name : names)
            fleet.invitations[invitation_key(key, request.name, name)] = {name, request.role,
                                                                          expires};
    });
    return {std::string(token_prefix) + to_base64(encode(token)), expires};
}

Certificate redeem_token(const Issuer& issuer, const Peer& peer, const std::string& name,
                         const CertificateRequest& request, Millis lifetime, Time now) {
    Certificate issued;
    issuer.journal.modify([&](FleetRecord& fleet) {
        const auto refuse = [](const std::string& why) {
            return Error(code::forbidden, why, "Make another with `poolshift token`.");
        };
        const auto found = fleet.invitations.find(invitation_key(peer.key, peer.name, name));
        if (found == fleet.invitations.end() || found->second.expires < now)
            throw refuse(
                fmt::format("the token has expired, was taken back, or is not for {:.100}", name));
        auto& invitation = found->second;
        issued = issue(issuer, invitation.name, invitation.role, request, lifetime, now);
        const auto key = trust::describe(issued.certificate).key;
        if (!invitation.used_by.empty() && invitation.used_by != key)
            throw refuse("the token has been used");
        invitation.used_by = key;
        for (auto& revocation : fleet.revoked) {
            if (revocation.name == invitation.name) revocation.rejoined = key;
        }
    });
    return issued;
}

Certificate renew_certificate(const Issuer& issuer, const Peer& peer,
                              const CertificateRequest& request, Millis lifetime, Time now) {
    const auto authority = issuer.stored();
    // The caller would give up a certificate that the fleet trusts for one that it does not.
    if (peer.issuer != trust::key_id(authority) &&
        (!authority.previous || peer.issuer != trust::key_id({*authority.previous}))) {
        throw Error(code::untrusted, "the journal's authority did not issue that certificate",
                    "Restore a backup from after the last `poolshift authority replace`, or run "
                    "`poolshift init` and have everyone join again.");
    }
    auto issued = issue(issuer, peer.name, peer.role, request, lifetime, now);
    if (trust::describe(issued.certificate).key == peer.key) return issued;
    throw Error(code::bad_request, "a renewal keeps its key",
                "For a new key, run `poolshift fleet remove` and join again.");
}

void revoke(FleetJournal& journal, const std::string& name, Time now) {
    trust::check_member_name(name);
    const auto member = journal.member(name);
    journal.erase_member(name, [&](FleetRecord& fleet) {
        Revocation made{name, now, "", member && member->role == Role::agent};
        std::erase_if(fleet.revoked, [&](const Revocation& old) {
            if (old.name == name) made.only_agent = made.only_agent && old.only_agent;
            return old.name == name;
        });
        fleet.revoked.push_back(made);
        fleet.set_maintenance(name, false);
        // A removed member may still have its token, with other names. A removed user may have made
        // tokens for any name, so then all are dropped.
        std::set<std::string> held;
        for (const auto& [key, invitation] : fleet.invitations) {
            if (!member || invitation.name == name) held.insert(token_of(key));
        }
        std::erase_if(fleet.invitations,
                      [&](const auto& one) { return held.contains(token_of(one.first)); });
    });
}

}  // namespace poolshift
