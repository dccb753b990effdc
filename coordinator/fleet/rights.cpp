#include "coordinator/fleet/rights.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace poolshift {
namespace {

constexpr std::string_view server_party = "server:";
constexpr auto naming_remedy =
    "Use an admin's identity. Enrol cinder-volume as cinder@HOST, and each nova-compute as "
    "nova@AGENT.";

std::string service_of(const Peer& peer) { return peer.name.substr(0, peer.name.find('@')); }

bool is_person(const Peer& peer) {
    return peer.role == Role::admin || peer.role == Role::operator_;
}

bool is_compute_host(const Peer& peer) { return !is_person(peer) && service_of(peer) == "nova"; }

/// Until `finalize`, the workflows may still have the names that version 0.2 let them have.
bool is_unbound(const Peer& peer) {
    return is_person(peer) || (fleet_level().writing < 3 && !is_compute_host(peer));
}

enum class Purpose { steer, give_stance };

bool owns(const Peer& peer, const std::vector<Order>& orders,
          const std::optional<HandOver>& hand_over) {
    if (is_unbound(peer)) return true;
    return !is_compute_host(peer) && ((!orders.empty() && orders.front().by == peer.name) ||
                                      (hand_over && hand_over->owner == service_of(peer)));
}

/// A server that no host reports may have been deleted, or be evacuated to any host. So
/// every compute host speaks for such a server.
std::set<std::string> servers_of(const Caller& caller, const Job& job, Purpose purpose) {
    std::set<std::string> parties;
    const auto add = [&](const std::string& uuid) {
        parties.insert(std::string(server_party) + uuid);
    };
    for (const auto& [party, stance] : job.agreement.value_or(Agreement{}).parties) {
        if (party.starts_with(server_party)) parties.insert(party);
    }
    if (const auto& details = job.hand_over.value().details; details.contains("server"))
        add(details.at("server"));
    const auto hosts = caller.inventory();
    for (const auto& host : hosts) {
        for (const auto& disk : host.last_seen.value_or(Sighting{}).disks) add(disk.uuid);
    }
    for (const auto& host : hosts) {
        for (const auto& domain : host.domains) {
            // A server that is evacuated from a host whose agent still answers is shut off there.
            if (purpose == Purpose::steer && !domain.active()) {
                add(domain.uuid);
            } else {
                parties.erase(std::string(server_party) + domain.uuid);
            }
        }
    }
    for (const auto& host : hosts) {
        if (caller.peer.name != "nova@" + host.host) continue;
        for (const auto& domain : host.domains) add(domain.uuid);
    }
    return parties;
}

/// Gives the parties for which the caller speaks.
std::set<std::string> parties_of(const Caller& caller, const Job& job, Purpose purpose) {
    if (!job.hand_over) return {};
    if (is_compute_host(caller.peer)) return servers_of(caller, job, purpose);
    std::set<std::string> parties;
    for (const auto& name : {caller.peer.name, service_of(caller.peer)}) {
        if (job.agreement && job.agreement->parties.contains(name)) parties.insert(name);
    }
    return parties;
}

[[noreturn]] void forbid(const Peer& peer, const std::string& what) {
    throw Error(code::forbidden, fmt::format("the workflow {} {}", peer.name, what), naming_remedy);
}

}  // namespace

void require_may_start(const Peer& peer) {
    if (is_compute_host(peer)) forbid(peer, "is a compute host's, and starts no move");
}

void require_owner(const Peer& peer, const std::string& job, const std::vector<Order>& orders,
                   const std::optional<HandOver>& hand_over) {
    if (!owns(peer, orders, hand_over)) forbid(peer, "does not own " + job);
}

void require_part(const Caller& caller, const Job& job) {
    if (!owns(caller.peer, job.orders, job.hand_over) &&
        parties_of(caller, job, Purpose::steer).empty())
        forbid(caller.peer, "has no part in " + job.id);
}

void require_may_answer(const Caller& caller, const Job& job, const Answer& answer) {
    if (owns(caller.peer, job.orders, job.hand_over)) return;
    const auto own =
        parties_of(caller, job, answer.parties.empty() ? Purpose::steer : Purpose::give_stance);
    if (own.empty()) forbid(caller.peer, "has no part in " + job.id);
    for (const auto& [party, stance] : answer.parties) {
        if (!own.contains(party)) forbid(caller.peer, "does not speak for " + party);
    }
    // Cinder writes the details into its database.
    if (!answer.details.empty() && is_compute_host(caller.peer))
        forbid(caller.peer, "may not change the details of " + job.id);
}

void require_may_announce(const Peer& peer, const Workflow& workflow,
                          const std::vector<Member>& members) {
    if (is_unbound(peer)) return;
    if (is_compute_host(peer) != workflow.name.starts_with("nova:"))
        forbid(peer, "may not announce " + workflow.name);
    const auto is_its_agent = [&](const Member& one) {
        return one.role == Role::agent && peer.name == "nova@" + one.name;
    };
    if (is_compute_host(peer) && std::ranges::none_of(members, is_its_agent))
        forbid(peer, "is named after no agent");
}

}  // namespace poolshift
