// The commands about the fleet and its health.

#include "coordinator/fleet/fleet.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/cli/commands.hpp"
#include "coordinator/cli/table.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/url.hpp"

namespace poolshift::cli {
namespace {

int print_fleet(const Session& session, const std::string& json) {
    const auto fleet = decode<FleetStatus>(json);
    std::vector<Row> rows{
        {"NAME", "ROLE", "STATE", "VERSION", "DEPLOYED BY", "LEVELS", "URL", "BEHIND"}};
    for (const auto& member : fleet.members) {
        const char* state = member.online ? "online" : "offline";
        rows.push_back({member.name, std::string(name_of(member.role)),
                        member.name == fleet.leader ? "leading" : state, member.version,
                        member.deployed_by,
                        fmt::format("{}-{}", member.min_level, member.max_level), member.url,
                        join(member.behind)});
    }
    session.print(json,
                  table(rows) + fmt::format("The fleet is at level {}.\n", fleet_level().level));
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
}

}  // namespace poolshift::cli
