// These routes are about the fleet: its members, its health and its level.

#include "coordinator/audit/deletion_check.hpp"
#include "coordinator/fleet/doctor.hpp"
#include "coordinator/fleet/levels.hpp"
#include "coordinator/server/api/call.hpp"
#include "poolshift/ceph/ceph.hpp"
#include "poolshift/model/storage/storage.hpp"
#include "poolshift/support/text.hpp"

#include <fmt/core.h>

namespace poolshift::api {
namespace {

http::Response heartbeat(const Call& call) {
    auto& leader = call.leader;
    const auto heard = decode<Heartbeat>(call.request.body);
    const auto own = leader.members.heard_from(heard, call.request.peer);
    auto reply = leader.heartbeats.answer(heard, leader.ceph.shared()->clusters(), call.now);
    reply.deploy = own.deploy;
    reply.renew = own.renew;
    reply.interval_ms = leader.members.interval();
    return ok(reply);
}

http::Response fleet_status(const Call& call) { return ok(call.leader.members.status()); }

http::Response remove_member(const Call& call) {
    call.leader.members.check_removal(call.id, call.flag("force"));
    if (call.id == call.request.peer.name)
        throw Error(code::conflict, "that would lock you out", "Use another admin's identity.");
    call.leader.members.remove(call.id, call.now);
    call.leader.journal.events.erase_user(call.id);
    return fleet_status(call);
}

template <bool wanted>
http::Response maintenance(const Call& call) {
    call.leader.members.set_maintenance(call.id, wanted);
    call.leader.schedule();
    return fleet_status(call);
}

http::Response doctor(const Call& call) {
    auto& leader = call.leader;
    const auto config = leader.config();
    return ok(examine(*config, leader.members, leader.issuer,
                      leader.workflows.list(call.now).workflows, *leader.ceph.connect(),
                      std::bind_front(ceph::cluster_releases, config->clusters), call.now));
}

http::Response deletion_check(const Call& call) {
    auto& leader = call.leader;
    const auto config = leader.config();
    return ok(
        check_deletion(call.body<DeletionRequest>(),
                       {leader.journal, leader.members, *leader.ceph.connect(), *config,
                        leader.journal_pool, std::bind_front(ceph::open_store, config->clusters),
                        [&] { return leader.workflows.drivers(real_clock()); }}));
}

http::Response purge(const Call& call) {
    const auto request = call.body<PurgeRequest>();
    call.event.subject =
        request.pool
            ? to_string(*request.pool)
            : fmt::format("{:.200}",
                          printable(join(request.ids.value_or(std::vector<std::string>()))));
    if (!request.dry_run) require_role(call.request.peer, {Role::admin});
    const auto report = call.leader.audits.purge(request, call.order("purge"));
    std::vector<std::string> results;
    for (const auto& source : report.sources) {
        if (source.removed || source.failed || request.selects())
            results.push_back(fmt::format("{} {} (id {}) of move {}",
                                          source.removed ? "removed" : "kept",
                                          to_string(source.image), source.image_id, source.move));
        if (source.failed) call.event.outcome = EventOutcome::failed;
    }
    if (report.sources.size() == 1) call.event.subject = report.sources.front().move;
    call.event.result = fmt::format(
        "{} removed: {}", std::ranges::count(report.sources, true, &PurgedSource::removed),
        join(results));
    return ok(report);
}

http::Response repair(const Call& call) {
    const auto request = call.body<RepairRequest>();
    if (request.act) require_role(call.request.peer, {Role::admin});
    const auto report = call.leader.audits.repair(request);
    std::vector<std::string> results;
    for (const auto& one : report.repairs)
        results.push_back(fmt::format("{} of {}: {}", one.finding.code,
                                      to_string(one.finding.image), name_of(one.outcome)));
    call.event.result = join(results);
    return ok(report);
}

http::Response latest_audit(const Call& call) {
    auto report = call.leader.journal.history.last_audit();
    if (!report)
        throw Error(code::not_found, "no scheduled audit has run",
                    "Set verify_every under [coordinator].");
    note_age(*report, call.now, call.leader.config()->coordinator.value().verify_every);
    return ok(*report);
}

http::Response upgrade_status(const Call& call) { return ok(call.leader.upgrader.status()); }

http::Response start_upgrade(const Call& call) {
    call.leader.upgrader.start(call.body<UpgradeRequest>().to,
                               call.leader.config()->coordinator.value());
    return upgrade_status(call);
}

template <bool paused>
http::Response pause_upgrade(const Call& call) {
    call.leader.upgrader.pause(paused);
    return upgrade_status(call);
}

http::Response level_status(const Call& call) { return ok(call.leader.upgrader.level_status()); }

template <class Rule>
http::Response change_level(const Call& call, const Rule& rule) {
    auto& journal = call.leader.journal;
    journal.levels.change(
        [&](const FleetLevel& levels) {
            // The record of a member that is being upgraded does not show its next version.
            if (const auto rollout = journal.fleet.rollout(); rollout && rollout->launched)
                throw Error(code::conflict, rollout->member + " is being upgraded",
                            "Wait for `poolshift upgrade status` to be done, or pause it.");
            return rule(levels, journal.fleet.members());
        },
        call.now);

    return level_status(call);
}

template <bool act>
http::Response downgrade(const Call& call) {
    return change_level(call, [&](const FleetLevel& levels, const std::vector<Member>& members) {
        const auto lowered = downgrading(levels, call.body<DowngradeRequest>().to, members);
        return act ? lowered : levels;
    });
}

http::Response cancel_downgrade(const Call& call) {
    return change_level(call, [](const FleetLevel& levels, const auto& /*members*/) {
        return downgrade_cancelled(levels);
    });
}

constexpr Endpoint fleet_routes[]{
    {"POST /v1/fleet/heartbeat", Access::member, heartbeat},
    {"GET /v1/fleet", Access::read_only, fleet_status},
    {"DELETE /v1/fleet/members/*", Access::admin, remove_member, "fleet remove"},
    {"POST /v1/fleet/members/*/maintenance", Access::operator_, maintenance<true>,
     "maintenance enter"},
    {"DELETE /v1/fleet/members/*/maintenance", Access::operator_, maintenance<false>,
     "maintenance exit"},
    {"GET /v1/clusters", Access::read_only,
     [](const Call& call) { return ok(ClusterList{call.leader.ceph.shared()->clusters()}); }},
    {"GET /v1/doctor", Access::read_only, doctor},
    {"POST /v1/audits", Access::read_only,
     [](const Call& call) { return ok(call.leader.audits.audit(call.body<AuditFilter>())); }},
    {"GET /v1/audits/latest", Access::read_only, latest_audit},
    {"POST /v1/repairs", Access::operator_, repair, "repair",
     [](const Call& call) { return !call.body<RepairRequest>().act; }},
    {"POST /v1/purges", Access::operator_, purge, "purge",
     [](const Call& call) { return call.body<PurgeRequest>().dry_run; }},
    {"POST /v1/deletion-checks", Access::read_only, deletion_check},
    {"GET /v1/upgrade", Access::read_only, upgrade_status},
    {"POST /v1/upgrade/start", Access::admin, start_upgrade, "upgrade start"},
    {"POST /v1/upgrade/pause", Access::admin, pause_upgrade<true>, "upgrade pause"},
    {"POST /v1/upgrade/resume", Access::admin, pause_upgrade<false>, "upgrade resume"},
    {"POST /v1/upgrade/finalize", Access::admin,
     [](const Call& call) { return change_level(call, finalized); }, "upgrade finalize"},
    {"GET /v1/downgrade", Access::read_only, level_status},
    {"POST /v1/downgrade/validate", Access::read_only, downgrade<false>},
    {"POST /v1/downgrade/enable", Access::admin, downgrade<true>, "downgrade enable"},
    {"POST /v1/downgrade/cancel", Access::admin, cancel_downgrade, "downgrade cancel"},
};

}  // namespace

std::span<const Endpoint> fleet_endpoints() { return fleet_routes; }

}  // namespace poolshift::api
