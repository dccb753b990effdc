// These routes are about the fleet: its members, its health and its level.

#include "coordinator/audit/deletion_check.hpp"
#include "coordinator/fleet/doctor.hpp"
#include "coordinator/fleet/levels.hpp"
#include "coordinator/server/api/call.hpp"
#include "poolshift/ceph/ceph.hpp"
#include "poolshift/model/storage/storage.hpp"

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
    log::info("fleet", call.request.peer.name + " has removed " + call.id);
    return fleet_status(call);
}

template <bool wanted>
http::Response maintenance(const Call& call) {
    call.leader.members.set_maintenance(call.id, wanted);
    log::info("fleet", call.request.peer.name + (wanted ? " begins" : " ends") +
                           " the maintenance of " + call.id);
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
    return ok(check_deletion(call.body<DeletionRequest>().pool, leader.journal, leader.members,
                             *leader.ceph.connect(), *leader.config()));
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
    log::info("fleet", call.request.peer.name + " asks: " + call.request.path());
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
    {"DELETE /v1/fleet/members/*", Access::admin, remove_member},
    {"POST /v1/fleet/members/*/maintenance", Access::admin, maintenance<true>},
    {"DELETE /v1/fleet/members/*/maintenance", Access::admin, maintenance<false>},
    {"GET /v1/clusters", Access::read_only,
     [](const Call& call) { return ok(ClusterList{call.leader.ceph.shared()->clusters()}); }},
    {"GET /v1/doctor", Access::read_only, doctor},
    {"POST /v1/audits", Access::read_only,
     [](const Call& call) { return ok(call.leader.audits.audit(call.body<AuditFilter>())); }},
    {"GET /v1/audits/latest", Access::read_only, latest_audit},
    {"POST /v1/repairs", Access::admin,
     [](const Call& call) { return ok(call.leader.audits.repair(call.body<RepairRequest>())); }},
    {"POST /v1/purges", Access::admin,
     [](const Call& call) { return ok(call.leader.audits.purge(call.body<PurgeRequest>())); }},
    {"POST /v1/deletion-checks", Access::read_only, deletion_check},
    {"GET /v1/upgrade", Access::read_only, upgrade_status},
    {"POST /v1/upgrade/start", Access::admin, start_upgrade},
    {"POST /v1/upgrade/pause", Access::admin, pause_upgrade<true>},
    {"POST /v1/upgrade/resume", Access::admin, pause_upgrade<false>},
    {"POST /v1/upgrade/finalize", Access::admin,
     [](const Call& call) { return change_level(call, finalized); }},
    {"GET /v1/downgrade", Access::read_only, level_status},
    {"POST /v1/downgrade/validate", Access::read_only, downgrade<false>},
    {"POST /v1/downgrade/enable", Access::admin, downgrade<true>},
    {"POST /v1/downgrade/cancel", Access::admin, cancel_downgrade},
};

}  // namespace

std::span<const Endpoint> fleet_endpoints() { return fleet_routes; }

}  // namespace poolshift::api
