// The command `init` makes the journal and the authority before any coordinator can run.

#include <fmt/core.h>

#include "coordinator/cli/commands.hpp"
#include "coordinator/cli/direct/journal.hpp"
#include "coordinator/cli/identities.hpp"
#include "coordinator/fleet/issuer.hpp"
#include "coordinator/journal/journal.hpp"
#include "coordinator/journal/stored.hpp"
#include "poolshift/ceph/ceph.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/url.hpp"

namespace poolshift::cli {
namespace {

struct InitOptions {
    std::string coordinator = own_host_name() + "-coordinator";
    std::string admin = "admin";
    bool no_authority = false;
    bool new_authority = false;
};

/// An existing identity keeps its name and key, so that running `init` again only renews it.
Enrolled issue_here(const trust::Authority& authority, trust::Grant grant,
                    const std::filesystem::path& folder) {
    trust::Identity identity{authority.trusted(), "", trust::new_key()};
    if (exists(folder / "cert.pem")) {
        const auto old = trust::load_identity(folder);
        const auto peer = trust::describe(old.certificate);
        const bool of_this_fleet =
            old.authority.starts_with(authority.certificate) || old.authority == authority.previous;
        if (of_this_fleet && peer.role == grant.role) {
            identity.key = old.key;
            grant.name = peer.name;
        }
    }
    identity.certificate =
        trust::issue(authority, grant, trust::public_part(identity.key), real_clock().now());
    trust::save_identity(folder, identity);
    return enrolled(folder, identity.certificate);
}

int init(const Session& session, const InitOptions& options) {
    const auto config = session.config();
    if (!config.coordinator) {
        throw Error(code::bad_config, "the configuration has no [coordinator] section",
                    "Run `poolshift init` on the first coordinator.");
    }
    for (const auto& name : {options.coordinator, options.admin}) trust::check_member_name(name);
    const auto& own = *config.coordinator;
    const auto store = open_journal(config);
    const auto now = real_clock().now();
    const auto levels = stored_levels(*store);
    if (levels) adopt_level(*levels);
    const auto old = levels ? stored_authority(*store) : std::nullopt;
    if (options.new_authority &&
        (options.no_authority || !old || !trust::with_saved_key(*old, own.identity).key.empty())) {
        throw Error(code::bad_request, "--new-authority is only for an authority whose key is lost",
                    "`poolshift authority replace` locks nobody out.");
    }
    // One that leads may have the key.
    if (options.new_authority && !store->acquire_lease(std::chrono::seconds(5)))
        throw Error(code::conflict, "a coordinator leads",
                    "See whether `poolshift doctor` finds the key there. If not, stop every "
                    "coordinator first.");
    // A journal that a coordinator has led keeps the kind of authority that it has.
    const bool unused = !levels || stored_leader(*store).value_or(Member{}).url.empty();
    const bool makes_authority = options.new_authority || (unused && !options.no_authority && !old);
    if (!levels || makes_authority) {
        // The epoch comes from the clock, so that agents which knew an earlier journal obey this
        // one.
        Journal journal(*store, {}, Epoch(now.time_since_epoch() / std::chrono::seconds(1)));
        if (makes_authority)
            Issuer{journal.fleet, own.identity}.change([&] { return trust::new_authority(now); });
    }
    EnrolledList list;
    if (const auto stored = stored_authority(*store); stored && !options.no_authority) {
        const auto authority = trust::require_key(*stored, own.identity);
        list.identities = {
            issue_here(
                authority,
                {options.coordinator, Role::coordinator, own.hosts(), own.certificate_lifetime},
                own.identity),
            issue_here(authority, {options.admin, Role::admin, {}, own.certificate_lifetime},
                       config.identity)};
    }
    return print_identities(
        session, list,
        fmt::format("The journal {} in the pool {}.\n", levels ? "is already" : "is now",
                    printable(to_string(own.journal_pool))));
}

}  // namespace

void add_init_command(Command& root, Session& session) {
    static InitOptions options;
    session
        .add(root, "init",
             "Create the journal and the authority, and enrol this coordinator and an admin",
             [&] { return init(session, options); })
        .text("--name", "NAME", "The coordinator's; default: HOST-coordinator", options.coordinator)
        .text("--admin", "NAME", "Default: admin", options.admin)
        .flag("--no-authority", "Certificates will come from an authority of your own",
              options.no_authority)
        .flag("--new-authority", "Replace one whose key is lost; everyone must join again",
              options.new_authority);
}

}  // namespace poolshift::cli
