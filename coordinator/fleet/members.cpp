#include "coordinator/fleet/members.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/fleet/enrolment.hpp"
#include "poolshift/model/codec.hpp"
#include "poolshift/support/encoding.hpp"
#include "poolshift/support/log.hpp"
#include "poolshift/support/parallel.hpp"
#include "poolshift/support/url.hpp"

namespace poolshift {
namespace {

using std::chrono::seconds;

constexpr int missed_heartbeats = 4;
constexpr Millis::rep interval_ms_per_member = 5;
constexpr Millis inventory_time_per_host{100};
constexpr std::size_t concurrent_hosts = 64;

}  // namespace

Members::Members(Journal& journal, std::string leader, http::Tls& tls, Clock& clock)
    : journal_(journal), leader_(std::move(leader)), client_(tls), clock_(clock) {}

Members::Heard Members::heard(const std::string& name) const {
    const std::scoped_lock lock(mutex_);
    const auto found = heard_.find(name);
    return found == heard_.end() ? Heard{} : found->second;
}

Millis Members::interval() const {
    const auto members = journal_.fleet.count_members();
    return std::clamp(Millis(interval_ms_per_member * Millis::rep(members)), heartbeat_interval,
                      Millis(seconds(5)));
}

bool Members::online(const std::string& name) const {
    return clock_.now() - heard(name).at < missed_heartbeats * interval();
}

HeartbeatReply Members::heard_from(const Heartbeat& heartbeat, const Peer& peer) {
    const auto& member = heartbeat.member;
    if (member.name != peer.name || member.role != peer.role) {
        throw Error(code::forbidden, fmt::format("the {} {} may speak only for itself",
                                                 name_of(peer.role), peer.name));
    }
    Url::parse(member.url);
    // The check and the write are one step, so a heartbeat cannot bring back a removed member.
    journal_.fleet.put_member(member, [&] {
        require_unrevoked(peer, journal_.fleet.revoked());
        // Two hosts under one name would hide each other's guests.
        if (const auto known = journal_.fleet.member(member.name);
            known &&
            (known->role != member.role || (known->url != member.url && online(member.name)))) {
            throw Error(code::conflict,
                        fmt::format("the {} at {} is called {} already", name_of(known->role),
                                    known->url, member.name),
                        "Enrol each member with a token of its own name.");
        }
    });
    HeartbeatReply reply;
    const auto wanted = journal_.fleet.authority().value_or(trust::Authority{}).announced();
    if (wanted && heartbeat.trusts && heartbeat.trusts != digest_of(*wanted)) reply.renew = true;
    const std::scoped_lock lock(mutex_);
    const Heard now{clock_.now(), peer.expires, heartbeat.rewritten_for, heartbeat.suspended_ms,
                    heartbeat.trusts};
    reply.deploy =
        std::exchange(heard_[member.name], now).deploy && member.deployed_by != member.version;
    return reply;
}

void Members::called_by(const Peer& user) {
    if (is_member(user.role) || user.role == Role::joining) return;
    const std::scoped_lock lock(mutex_);
    users_[user.name] = user.issuer;
}

AuthorityStatus Members::authority_status(const trust::Authority& authority) const {
    AuthorityStatus status{authority.previous.has_value()};
    if (!authority.link) return status;
    for (const auto& one : journal_.fleet.members()) {
        if (heard(one.name).trusts != digest_of(authority.trusted()))
            status.waiting_for.push_back(one.name);
    }
    const auto issuer = trust::key_id(authority);
    const std::scoped_lock lock(mutex_);
    for (const auto& [name, last] : users_) {
        if (status.replacing && last != issuer) status.waiting_for.push_back(name);
    }
    return status;
}

void Members::remove(const std::string& name, Time now) {
    revoke(journal_.fleet, name, now);
    sightings_.forget(name);
    const std::scoped_lock lock(mutex_);
    users_.erase(name);
}

void Members::set_maintenance(const std::string& host, bool wanted) {
    journal_.fleet.modify([&](FleetRecord& fleet) {
        if (member(host).role != Role::agent)
            throw Error(code::bad_request, host + " is a coordinator", "Name a host's agent.");
        fleet.set_maintenance(host, wanted);
    });
}

void Members::ask_to_deploy(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    heard_[name].deploy = true;
}

FleetStatus Members::status() const {
    const auto rollout = journal_.fleet.rollout();
    const auto wanted = rollout && !rollout->done ? rollout->target : std::string(version());
    FleetStatus fleet{leader_};
    const auto in_maintenance = journal_.fleet.in_maintenance();
    auto missed = journal_.hosts.count_missed();
    std::map<std::string, std::vector<std::string>> cutovers;
    for (const auto& move : journal_.moves.unfinished(&MoveRecord::has_attempt)) {
        if (move.stage() != MoveState::cutting_over) continue;
        std::set hosts{move.attempt->host};
        for (const auto& reader : move.attempt->readers.value_or(std::vector<Reader>()))
            hosts.insert(reader.host);
        for (const auto& host : hosts) cutovers[host].push_back(move.id);
    }
    for (const auto& one : journal_.fleet.members()) {
        auto& member = fleet.members.emplace_back(
            MemberStatus{one.name,
                         one.role,
                         one.url,
                         one.version,
                         one.deployed_by,
                         online(one.name),
                         one.min_level,
                         one.max_level,
                         {},
                         heard(one.name).certificate_expires,
                         in_maintenance.contains(one.name),
                         cutovers[one.name],
                         sightings_.listed_at(one.name),
                         missed[one.name],
                         journal_.hosts.get(one.name).value_or(HostRecord{}).notes});
        if (one.version != wanted) member.behind.emplace_back("version");
        if (one.deployed_by != one.version) member.behind.emplace_back("deployed_by");
    }
    std::ranges::stable_sort(fleet.members, {}, &MemberStatus::role);
    return fleet;
}

void Members::check_removal(const std::string& name, bool force) const {
    if (name == leader_) throw Error(code::conflict, name + " leads", "Stop it first.");
    if (force) return;
    member(name);
    if (online(name))
        throw Error(code::conflict, name + " is online", "Stop it first, or give --force.");
    for (const auto& move : journal_.moves.unfinished(&MoveRecord::has_attempt)) {
        if (move.attempt->host != name) continue;
        throw Error(code::conflict, fmt::format("{} has the cutover of move {}", name, move.id),
                    "Let that move end, or give --force.");
    }
}

std::vector<std::string> Members::not_rewritten_for(std::uint64_t generation) const {
    std::vector<std::string> names;
    for (const auto& agent : agents()) {
        if (heard(agent.name).rewritten_for != generation) names.push_back(agent.name);
    }
    return names;
}

std::map<std::string, Millis> Members::suspensions() const {
    std::map<std::string, Millis> longest;
    for (const auto& agent : agents()) {
        const auto last = heard(agent.name);
        if (last.suspended > Millis(0))
            longest[agent.name] = last.suspended + (clock_.now() - last.at);
    }
    // An agent that died in a cutover cannot report a suspension, so the whole cutover counts.
    for (const auto& move : journal_.moves.unfinished(guards_source)) {
        if (move.state != MoveState::cutting_over || !move.attempt->sent) continue;
        // The guest runs for nearly all of a cutover, and a living agent reports when it does not.
        if (online(move.attempt->host)) continue;
        auto& known = longest[move.attempt->host];
        known = std::max(known, clock_.now() - move.timeline.back().at);
    }
    return longest;
}

std::vector<Member> Members::agents() const {
    auto all = journal_.fleet.members();
    std::erase_if(all, [](const Member& one) { return one.role != Role::agent; });
    return all;
}

Member Members::member(const std::string& name) const {
    if (auto known = journal_.fleet.member(name)) return std::move(*known);
    throw Error(code::not_found, "the fleet has no member " + name,
                "See `poolshift fleet status`.");
}

std::string Members::call(const Member& agent, const std::string& route, std::string body,
                          Millis timeout) {
    const http::Request request{.method = "POST",
                                .target = route,
                                .body = std::move(body),
                                .headers = {{epoch_header, std::to_string(journal_.epoch())}},
                                .repeatable = true};
    try {
        const auto is_that_agent = [&](const Peer& peer) {
            require_role(peer, {Role::agent});
            if (peer.name != agent.name)
                throw Error(code::conflict, "its address is now that of " + peer.name);
            require_unrevoked(peer, journal_.fleet.revoked());
        };
        return http::body_of(client_.send({agent.url, is_that_agent}, request, timeout));
    } catch (const Error& error) {
        if (error.code() == code::stale_epoch) outranked_ = clock_.now();
        // For Ceph the call's outcome counts as known: each agent looks after its own writes.
        throw Error(error.problem());
    }
}

std::vector<HostReport> Members::inventory(const InventoryRequest& request) {
    if (request.paths.empty()) return ask_all(request);
    auto reports =
        inventories_.ask(request.paths, [this](const auto& paths) { return ask_all({paths}); });
    for (auto& report : reports) {
        keep_users_of(request.paths, report.domains);
        if (report.last_seen) keep_paths(request.paths, *report.last_seen);
    }
    return reports;
}

std::vector<HostReport> Members::ask_all(const InventoryRequest& request) {
    const auto all = agents();
    std::vector<HostReport> reports(all.size());
    for_each_index(all.size(), concurrent_hosts, [&](std::size_t index) {
        auto presumed = sightings_.presumed(all[index].name, request.paths);
        reports[index] = presumed ? std::move(*presumed) : ask(all[index], request);
    });
    return reports;
}

HostReport Members::ask(const Member& agent, const InventoryRequest& request) {
    const auto asked = clock_.now();
    HostReport report;
    try {
        report = decode<HostReport>(call(agent, "/v1/inventory", encode(request), seconds(10)));
        // An agent speaks only for its own host.
        report.host = agent.name;
    } catch (const Error& error) {
        report = {agent.name, error.problem()};
        // That host is not absent: it follows a later leader.
        if (error.code() == code::stale_epoch) return report;
    }
    sightings_.note(report, request.paths, asked);
    return report;
}

std::vector<Member> Members::due_for_inventory(Presence presence) const {
    auto all = agents();
    const auto missed = journal_.hosts.count_missed();
    const auto usual = std::clamp(inventory_time_per_host * Millis::rep(all.size()),
                                  Millis(seconds(5)), Millis(seconds(120)));
    std::erase_if(all, [&](const Member& agent) {
        const bool behind = missed.contains(agent.name);
        const bool soon = behind || presence == Presence::absent;
        return !sightings_.is_due(agent.name, presence, soon ? heartbeat_interval : usual);
    });
    return all;
}

std::vector<Revocation> Members::removed_hosts() {
    auto removed = journal_.fleet.revoked();
    std::erase_if(removed, [&](const Revocation& one) {
        return !one.only_agent || journal_.fleet.member(one.name);
    });
    return removed;
}

HostHealth Members::health(const std::string& host) {
    return decode<HostHealth>(call(member(host), "/v1/health", encode(Nothing{}), seconds(10)));
}

StoragePoolList Members::storage_pools(const std::string& host) try {
    return decode<StoragePoolList>(
        call(member(host), "/v1/storage-pools", encode(Nothing{}), seconds(30)));
} catch (const Error& error) {
    if (error.code() != code::not_found) throw;
    throw Error(code::not_found, "its agent is too old to list libvirt's storage pools",
                "Upgrade it.");
}

void Members::prove_guard(const std::string& host) {
    call(member(host), "/v1/guard-probe", encode(Nothing{}), seconds(30));
}

std::optional<HostStack> Members::stack(const std::string& host) {
    const auto agent = member(host);
    try {
        return decode<HostStack>(call(agent, "/v1/stack", encode(Nothing{}), seconds(30)));
    } catch (const Error& error) {
        if (error.code() == code::not_found) return std::nullopt;
        // A move waits on `unreachable`, and so outlasts an upgrade of the host's packages.
        throw Error(code::unreachable, fmt::format("on {}, {}", host, error.what()),
                    error.problem().remedy);
    }
}

void Members::repoint(const std::string& host, const RepointRequest& request) {
    call(member(host), "/v1/repoint", encode(request), seconds(30));
}

void Members::check_access(const std::string& host, const AccessRequest& request) {
    call(member(host), "/v1/access", encode(request), seconds(30));
}

CutoverStatus Members::cutover(const std::string& host, const CutoverRequest& request) {
    return decode<CutoverStatus>(call(member(host), "/v1/cutovers", encode(request), seconds(10)));
}

void Members::wake() {
    wakes_.ask({}, [this](const auto& /*subjects*/) {
        const auto all = agents();
        for_each_index(all.size(), concurrent_hosts, [&](std::size_t index) {
            if (sightings_.is_slow_to_fail(all[index].name)) return;
            try {
                call(all[index], "/v1/wake", encode(Nothing{}), seconds(1));
            } catch (const Error& error) {
                log::debug(all[index].name.c_str(), error.what());
            }
        });
    });
}

}  // namespace poolshift
