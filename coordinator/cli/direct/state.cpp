// This file has the commands of `state`. `backup` and `restore` go straight to Ceph, since
// they matter most when no coordinator can run.

#include <fmt/core.h>

#include "coordinator/cli/commands.hpp"
#include "coordinator/cli/direct/journal.hpp"
#include "coordinator/journal/backup.hpp"
#include "coordinator/records/fleet.hpp"
#include "poolshift/ceph/ceph.hpp"
#include "poolshift/support/files.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift::cli {
namespace {

constexpr Millis longest_state_move = std::chrono::minutes(30);
constexpr Millis lease = std::chrono::minutes(2);
/// A coordinator that was killed holds its lease this long.
constexpr Millis lease_patience = std::chrono::seconds(7);

int backup(const Session& session, const std::string& file) {
    const auto keys = session.config().coordinator.value_or(default_coordinator()).identity;
    const auto text = make_backup(*open_journal(session.config()), keys, real_clock().now());
    if (file == "-") {
        fmt::print("{}", text);
        if (std::fflush(stdout) != 0) throw Error(code::file_error, "cannot write the backup");
        return done;
    }
    using std::filesystem::perms;
    write_file(file, text, perms::owner_read | perms::owner_write);
    const BackupSummary summary{lines_of(text).size() - 2};
    session.print(
        encode(summary),
        fmt::format("Saved {} records. Keep the file secret: it has the authority's key.\n",
                    summary.records));
    return done;
}

int restore(const Session& session, const std::string& file) {
    const auto text = read_input(file, 4 * gib);
    check_backup(text);
    const auto store = open_journal(session.config());
    auto& clock = real_clock();
    for (const auto deadline = clock.now() + lease_patience; !store->acquire_lease(lease);
         clock.sleep(Millis(250))) {
        if (clock.now() > deadline)
            throw Error(code::conflict, "a coordinator leads",
                        "Stop every coordinator first. Nothing was changed.");
    }
    BackupSummary summary{lines_of(text).size() - 2};
    try {
        // A host that is no coordinator must not keep the authority's key.
        const auto keys = session.config().coordinator.value_or(CoordinatorConfig{}).identity;
        summary.unfinished = restore_backup(*store, text, keys, clock.now());
    } catch (const Error&) {
        store->release_lease();
        throw;
    }
    store->release_lease();
    session.print(encode(summary), fmt::format("Restored {} records. Start the coordinators: they "
                                               "look at the hosts and Ceph before they "
                                               "touch any of the {} unfinished moves.\n",
                                               summary.records, summary.unfinished));
    return done;
}

int move_state(Session& session, const StateMove& request) {
    const auto place = session.post<StatePlace>("/v1/state/move", request, longest_state_move);
    // Only a leader in the new pool answers this.
    session.get<StatePlace>("/v1/state");
    session.print(encode(place), fmt::format("The journal is in {0}. Before its old pool goes, set "
                                             "journal_pool = \"{0}\" on every coordinator.\n",
                                             printable(to_string(place.pool))));
    return done;
}

}  // namespace

void add_state_commands(Command& root, Session& session) {
    static std::string file;
    auto state = session.add(root, "state", "Back up, restore and move the journal");
    static StateMove wanted;
    session
        .add(state, "move", "Take the journal to another pool, while the fleet runs",
             [&] { return move_state(session, wanted); })
        .one("--to", "POOL", "[CLUSTER::]POOL",
             [](const auto& text) { wanted.to = PoolSpec::parse(text); })
        .required();
    session
        .add(state, "backup", "Save the journal, while the fleet runs",
             [&] { return backup(session, file); })
        .text("FILE", "", "- for standard output", file)
        .required();
    session
        .add(state, "restore", "Replace the journal, with every coordinator stopped",
             [&] { return restore(session, file); })
        .text("FILE", "", "- for standard input", file)
        .required();
}

}  // namespace poolshift::cli
