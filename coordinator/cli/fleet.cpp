// The commands about the fleet and its trash.

#include <fmt/core.h>

#include "coordinator/cli/commands.hpp"
#include "coordinator/cli/table.hpp"
#include "poolshift/model/codec.hpp"
#include "poolshift/model/url.hpp"

namespace poolshift::cli {
namespace {

int print_fleet(const Session& session, const std::string& json) {
    const auto fleet = decode<FleetStatus>(json);
    std::vector<Row> rows{{"NAME", "ROLE", "STATE", "VERSION", "DEPLOYED BY", "URL"}};
    for (const auto& member : fleet.members) {
        const char* state = member.online ? "online" : "offline";
        rows.push_back({member.name, std::string(name_of(member.role)),
                        member.name == fleet.leader ? "leading" : state, member.version,
                        member.deployed_by, member.url});
    }
    session.print(json, table(rows));
    return done;
}

}  // namespace

int fleet_status(Session& session) {
    return print_fleet(session, session.call({"GET", "/v1/fleet"}));
}

int fleet_remove(Session& session, const std::string& name, bool force) {
    return print_fleet(session, session.call({"DELETE", fmt::format("/v1/fleet/members/{}?force={}",
                                                                    percent_encode(name), force)}));
}

int purge(Session& session, bool dry_run) {
    const auto json =
        session.call({"POST", "/v1/purges", encode(PurgeRequest{dry_run})}, std::chrono::hours(12));
    std::vector<Row> rows{{"SOURCE", "IMAGE ID", "MOVE", "RESULT"}};
    const char* removed = dry_run ? "would be removed" : "removed";
    int status = done;
    for (const auto& source : decode<PurgeReport>(json).sources) {
        rows.push_back({to_string(source.image), source.image_id, source.move,
                        fmt::format("{}: {}", source.removed ? removed : "kept", source.detail)});
        if (source.failed) status = failed;
    }
    session.print(json, table(rows));
    return status;
}

}  // namespace poolshift::cli
