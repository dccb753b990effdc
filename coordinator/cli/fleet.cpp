// This file has the commands about the fleet and its health.

#include "coordinator/records/fleet.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/cli/commands.hpp"
#include "coordinator/cli/follow.hpp"
#include "coordinator/cli/table.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"
#include "poolshift/support/url.hpp"

namespace poolshift::cli {
namespace {

/// Returns the remarks on a host that the table has no column for.
std::vector<std::string> remarks_on(const MemberStatus& member) {
    auto remarks = member.notes;
    if (member.missed_moves > 0)
        remarks.push_back(fmt::format("It has yet to learn of {} moves.", member.missed_moves));
    if (member.online || member.role != Role::agent) return remarks;
    if (!member.inventory_at) {
        remarks.emplace_back("Its disks are unknown, so no move can go on without it.");
        return remarks;
    }
    const auto age = std::max(real_clock().now() - *member.inventory_at, Millis(0));
    remarks.push_back(fmt::format("The disks that it named {} ago wait for it.",
                                  format_duration(std::chrono::floor<std::chrono::seconds>(age))));
    return remarks;
}

int print_fleet(const Session& session, const std::string& json, const std::string& outcome = {}) {
    const auto fleet = decode<FleetStatus>(json);
    std::vector<Row> rows{
        {"NAME", "ROLE", "STATE", "VERSION", "DEPLOYED BY", "LEVELS", "URL", "BEHIND"}};
    std::vector<Row> remarks;
    for (const auto& member : fleet.members) {
        for (const auto& remark : remarks_on(member)) remarks.push_back({member.name, remark});
        const auto state = std::string(member.online ? "online" : "offline") +
                           (member.maintenance ? ", in maintenance" : "");
        rows.push_back({member.name, std::string(name_of(member.role)),
                        member.name == fleet.leader ? "leading" : state, member.version,
                        member.deployed_by,
                        fmt::format("{}-{}", member.min_level, member.max_level), member.url,
                        join(member.behind)});
    }
    session.print(json, table(rows) + table(remarks) +
                            fmt::format("The fleet is at level {}.\n", fleet_level().level) +
                            outcome);
    return done;
}

int remove_member(Session& session, const std::string& name, bool force) {
    const auto before = session.get<FleetStatus>("/v1/fleet").members;
    const auto after = session.call(
        {"DELETE", fmt::format("/v1/fleet/members/{}?force={}", percent_encode(name), force)});
    const auto gone = std::ranges::find(before, name, &MemberStatus::name);
    if (gone != before.end() && gone->role == Role::agent) {
        complain(
            fmt::format("the guests that are defined on {} are unknown from now on, and each "
                        "report says so",
                        name),
            fmt::format("Once that host is wiped, `poolshift fleet remove {} --force` ends this.",
                        shell_word(name)));
    }
    return print_fleet(session, after);
}

std::string maintenance_route(const std::string& host) {
    return fmt::format("/v1/fleet/members/{}/maintenance", percent_encode(host));
}

/// Waits for the host's cutovers to end, since the operator is about to stop the host.
int enter_maintenance(Session& session, const std::string& host, const WaitOptions& waiting) {
    auto json = session.call({"POST", maintenance_route(host)});
    const auto deadline = waiting.deadline();
    for (std::string told;; json = session.call({"GET", "/v1/fleet"})) {
        const auto members = decode<FleetStatus>(json).members;
        const auto member = std::ranges::find(members, host, &MemberStatus::name);
        const auto left = member == members.end() ? "" : join(member->cutovers);
        if (left.empty())
            return print_fleet(session, json,
                               printable(host) + " is in maintenance, and may be stopped.\n");
        if (waiting.detach) return print_fleet(session, json);
        if (real_clock().now() >= deadline) {
            print_fleet(session, json);
            complain(
                fmt::format("{} is in maintenance, and still has the cutover of {}", host, left));
            return timed_out;
        }
        if (std::exchange(told, left) != left) complain("waiting for the cutover of " + left);
        real_clock().sleep(Millis(250));
    }
}

int doctor(Session& session) {
    constexpr auto here = "this host";
    HealthReport report;
    const char* check = "identity";
    try {
        const auto self = session.tls().self();
        const bool fresh = self.expires - real_clock().now() > (self.expires - self.issued) / 6;
        report.checks.push_back(
            {check, here, fresh,
             fmt::format("{}, {}, until {}", self.name, name_of(self.role),
                         to_string(self.expires)),
             fresh ? "" : "Run `poolshift renew`; once it has expired, `poolshift join`."});
        check = "leader";
        const auto others =
            session.get<HealthReport>("/v1/doctor", std::chrono::minutes(10)).checks;
        report.checks.insert(report.checks.end(), others.begin(), others.end());
    } catch (const Error& error) {
        report.checks.push_back({check, here, false, error.what(), error.problem().remedy});
    }
    std::vector<Row> rows;
    int faults = 0;
    for (const auto& one : report.checks) {
        rows.push_back({one.ok ? "ok" : "FAULT", one.member, one.check, one.detail});
        if (one.ok) continue;
        rows.push_back({"", "", "fix", one.fix});
        ++faults;
    }
    session.print(
        encode(report),
        table(rows) + (faults == 0 ? "All is well.\n" : fmt::format("Faults: {}.\n", faults)));
    return faults == 0 ? done : failed;
}

}  // namespace

void add_fleet_commands(Command& root, Session& session) {
    static bool force = false;
    static std::string name;
    static WaitOptions waiting;
    session.add(root, "doctor",
                "Check Ceph, every member, libvirt, the secrets and the certificates",
                [&] { return doctor(session); });
    auto fleet = session.add(root, "fleet", "The coordinators and agents");
    session.add(fleet, "status", "Show the leader and every member",
                [&] { return print_fleet(session, session.call({"GET", "/v1/fleet"})); });
    session
        .add(fleet, "remove", "Drop a member, and refuse its certificate",
             [&] { return remove_member(session, name, force); })
        .text("NAME", "", "", name)
        .required()
        .flag("--force", "Even if it is online or has a cutover, or is a user and no member",
              force);
    auto maintenance =
        session.add(fleet, "maintenance", "A host in it takes no new cutover, and raises no alert");
    auto enter = session.add(maintenance, "enter", "Begin it, and wait for the host's cutovers",
                             [&] { return enter_maintenance(session, name, waiting); });
    waiting.add_to(enter.text("HOST", "", "Its agent's name", name).required(), true);
    session
        .add(maintenance, "exit", "End it",
             [&] {
                 return print_fleet(session, session.call({"DELETE", maintenance_route(name)}),
                                    printable(name) + " takes cutovers.\n");
             })
        .text("HOST", "", "Its agent's name", name)
        .required();
}

}  // namespace poolshift::cli
