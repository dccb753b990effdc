#include "coordinator/members.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "poolshift/http/http.hpp"
#include "poolshift/model/codec.hpp"
#include "poolshift/model/log.hpp"
#include "poolshift/model/parallel.hpp"
#include "poolshift/model/url.hpp"

namespace poolshift {
namespace {

using std::chrono::seconds;

constexpr Millis online_for = 4 * heartbeat_interval;
constexpr std::size_t concurrent_hosts = 64;

}  // namespace

Members::Members(Journal& journal, Clock& clock) : journal_(journal), clock_(clock) {}

bool Members::online(const std::string& name) const {
    const std::scoped_lock lock(mutex_);
    const auto heard = heard_.find(name);
    return heard != heard_.end() && clock_.now() - heard->second < online_for;
}

void Members::heard_from(const Member& member) {
    check_name("member", member.name);
    Url::parse(member.url);
    // Two hosts under one name would hide each other's guests.
    if (const auto known = journal_.member(member.name);
        known &&
        (known->role != member.role || (known->url != member.url && online(member.name)))) {
        throw Error(code::conflict,
                    fmt::format("the {} at {} is called {} already", name_of(known->role),
                                known->url, member.name),
                    "Give each member its own `name` in poolshift.toml.");
    }
    journal_.put_member(member);
    const std::scoped_lock lock(mutex_);
    heard_[member.name] = clock_.now();
}

std::vector<MemberStatus> Members::status() const {
    std::vector<MemberStatus> all;
    for (const auto& one : journal_.members())
        all.push_back(
            {one.name, one.role, one.url, one.version, one.deployed_by, online(one.name)});
    std::ranges::stable_sort(all, {}, &MemberStatus::role);
    return all;
}

void Members::remove(const std::string& name, bool force) {
    member(name);
    if (!force && online(name)) {
        throw Error(code::conflict, name + " is online, and would join again", "Stop it first.");
    }
    for (const auto& move : journal_.unfinished()) {
        if (force || !move.attempt || move.attempt->host != name) continue;
        throw Error(code::conflict, fmt::format("{} has the cutover of move {}", name, move.id),
                    "Let that move end, or give --force.");
    }
    journal_.erase_member(name);
}

std::vector<Member> Members::agents() const {
    auto all = journal_.members();
    std::erase_if(all, [](const Member& one) { return one.role != Role::agent; });
    return all;
}

Member Members::member(const std::string& name) const {
    if (auto known = journal_.member(name)) return std::move(*known);
    throw Error(code::not_found, "the fleet has no member " + name,
                "See `poolshift fleet status`.");
}

std::string Members::call(const Member& agent, const std::string& route, std::string body,
                          Millis timeout) {
    try {
        return http::body_of(http::send(
            agent.url,
            {"POST", route, std::move(body), {{epoch_header, std::to_string(journal_.epoch())}}},
            timeout));
    } catch (const Error& error) {
        // Its outcome is known as far as Ceph goes: each agent looks after its own writes.
        throw Error(error.problem());
    }
}

std::vector<HostReport> Members::inventory(const InventoryRequest& request) {
    const auto all = agents();
    const auto body = encode(request);
    std::vector<HostReport> reports(all.size());
    for_each_index(all.size(), concurrent_hosts, [&](std::size_t index) {
        auto& report = reports[index];
        try {
            report = decode<HostReport>(call(all[index], "/v1/inventory", body, seconds(10)));
            if (report.host != all[index].name)
                throw Error(code::conflict, "its address is now that of " + report.host);
        } catch (const Error& error) {
            report = {all[index].name, error.problem()};
        }
    });
    return reports;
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

void Members::throttle(const std::string& host, const Throttle& throttle) {
    call(member(host), "/v1/throttle", encode(throttle), seconds(30));
}

void Members::unthrottle(const std::string& host, const Throttle& throttle) {
    if (const auto agent = journal_.member(host))
        call(*agent, "/v1/unthrottle", encode(throttle), seconds(30));
}

void Members::wake() {
    const auto all = agents();
    for_each_index(all.size(), concurrent_hosts, [&](std::size_t index) {
        try {
            call(all[index], "/v1/wake", encode(Nothing{}), seconds(1));
        } catch (const Error& error) {
            log::debug(all[index].name, error.what());
        }
    });
}

}  // namespace poolshift
