// This file has the commands `upgrade` and `downgrade`.

#include <fmt/core.h>

#include "coordinator/cli/commands.hpp"
#include "coordinator/cli/describe.hpp"
#include "coordinator/cli/table.hpp"
#include "coordinator/records/fleet.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift::cli {
namespace {

int print(const Session& session, const UpgradeStatus& status) {
    std::vector<Row> rows{{"state", std::string(name_of(status.state))},
                          {"target", status.target},
                          {"step", status.step},
                          {"remaining", join(status.remaining)},
                          {"level", std::to_string(fleet_level().level)}};
    add_error(rows, status.error);
    std::erase_if(rows, [](const Row& row) { return row[1].empty(); });
    session.print(encode(status), table(rows));
    return done;
}

int print(Session& session, const LevelStatus& status, const std::string& preface = {}) {
    adopt_level(session.get<Leadership>("/v1/leader").levels);
    const auto level = fleet_level().level;
    auto text =
        preface + (status.downgrading ? fmt::format("The fleet is going from level {} to {}.\n",
                                                    level, status.writing)
                                      : fmt::format("The fleet is at level {}.\n", level));
    if (!status.waiting_for.empty())
        text +=
            fmt::format("Records are still to be rewritten by: {}.\n", join(status.waiting_for));
    session.print(encode(status), text);
    return done;
}

}  // namespace

void add_upgrade_commands(Command& root, Session& session) {
    static UpgradeRequest version;
    static DowngradeRequest level;
    auto up =
        session.add(root, "upgrade", "Roll the fleet to another version, and raise its level");
    session
        .add(up, "start",
             "Upgrade one member at a time, through the coordinators' `upgrade_command`",
             [&] {
                 return print(session, session.post<UpgradeStatus>("/v1/upgrade/start", version));
             })
        .text("--to", "VERSION", "As `poolshift --version` prints it", version.to)
        .required();
    session.add(up, "status", "Show what it does, or what blocks it",
                [&] { return print(session, session.get<UpgradeStatus>("/v1/upgrade")); });
    session.add(up, "pause", "Start no further step", [&] {
        return print(session, session.post<UpgradeStatus>("/v1/upgrade/pause", Nothing{}));
    });
    session.add(up, "resume", "Go on after a pause or a failure", [&] {
        return print(session, session.post<UpgradeStatus>("/v1/upgrade/resume", Nothing{}));
    });
    session.add(
        up, "finalize", "Raise the fleet's level by one, if every member supports that", [&] {
            return print(session, session.post<LevelStatus>("/v1/upgrade/finalize", Nothing{}));
        });

    auto down = session.add(root, "downgrade",
                            "Lower the fleet's level, so that the version before can run");
    const auto add_to = [](Command command) {
        command
            .one("--to", "LEVEL", "One below the fleet's",
                 [](const auto& text) {
                     level.to = int(parse_count("the level in --to", text, 0, 1000));
                 })
            .required();
    };
    add_to(session.add(down, "validate", "Check that it can be done, and change nothing", [&] {
        return print(session, session.post<LevelStatus>("/v1/downgrade/validate", level),
                     "That downgrade is possible.\n");
    }));
    add_to(session.add(
        down, "enable", "Rewrite every record at that level, and then drop to it",
        [&] { return print(session, session.post<LevelStatus>("/v1/downgrade/enable", level)); }));
    session.add(down, "status", "Show the level, and whom a change of it waits for",
                [&] { return print(session, session.get<LevelStatus>("/v1/downgrade")); });
    session.add(down, "cancel", "Stay at the present level", [&] {
        return print(session, session.post<LevelStatus>("/v1/downgrade/cancel", Nothing{}));
    });
}

}  // namespace poolshift::cli
