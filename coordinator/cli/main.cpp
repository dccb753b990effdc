// The command line. Each command's work is in commands.hpp.

#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "coordinator/cli/commands.hpp"
#include "poolshift/model/codec.hpp"
#include "poolshift/model/text.hpp"

namespace poolshift::cli {
namespace {

/// An option whose text is parsed by one of ours, so that a bad value is a usage error.
template <class Take>
CLI::Option* add(CLI::App& app, const std::string& name, const std::string& kind,
                 const std::string& help, Take take) {
    return app.add_option_function<std::string>(name, take, help)->type_name(kind);
}

template <class Take>
CLI::Option* add_many(CLI::App& app, const std::string& name, const std::string& kind,
                      const std::string& help, Take take) {
    const auto take_all = [take](const std::vector<std::string>& texts) {
        for (const auto& text : texts) take(text);
    };
    return app.add_option_function<std::vector<std::string>>(name, take_all, help)
        ->type_name(kind)
        ->allow_extra_args(!name.starts_with("-"));
}

class CommandLine {
public:
    CommandLine() {
        app_.set_version_flag("--version", fmt::format("poolshift {}", version()));
        app_.require_subcommand(1);
        add_common(app_);
        add_moves();
        add_jobs();
        add_audits();
        add_fleet();
        app_.footer(
            "Exit status: 0 done, 1 failed or refused, 2 usage, 3 coordinator unreachable, 4 wait "
            "timed out.\n"
            "verify: 0 OK, 1 warning, 2 critical, 3 unknown.");
    }

    int run(int argc, char** argv) {
        const auto format = [&] {
            return format_ == "json"     ? Format::json
                   : format_ == "plugin" ? Format::plugin
                                         : Format::table;
        };
        try {
            app_.parse(argc, argv);
            if (format() == Format::plugin && !app_.got_subcommand("verify"))
                throw Error(code::bad_request, "only verify has --format plugin");
            Session session(config_, format());
            return chosen_(session);
        } catch (const CLI::ParseError& error) {
            return app_.exit(error) == 0 ? done : usage;
        } catch (const Error& error) {
            if (format() == Format::json)
                fmt::print("{}\n", pretty_json(encode(ErrorReply{error.problem()})));
            complain(error.problem());
            return exit_status_of(error);
        }
    }

private:
    using Action = std::function<int(Session&)>;

    void add_common(CLI::App& app) {
        app.add_option("--config", config_,
                       "Configuration; else POOLSHIFT_CONF, else /etc/poolshift/")
            ->type_name("FILE");
        app.add_option("--format", format_, "table or json; for verify also plugin")
            ->check(CLI::IsMember({"table", "json", "plugin"}).description(""))
            ->type_name("FORMAT");
    }

    CLI::App& command(CLI::App& parent, const std::string& name, const std::string& help,
                      const Action& action) {
        auto& app = *parent.add_subcommand(name, help);
        add_common(app);
        app.callback([this, action] { chosen_ = action; });
        return app;
    }

    void add_waiting(CLI::App& app, bool can_detach) {
        if (can_detach)
            app.add_flag("--detach", waiting_.detach, "Print the job and return at once");
        add(app, "--timeout", "DURATION", "Stop waiting after this long, with status 4",
            [this](const auto& text) { waiting_.timeout = parse_duration(text); });
    }

    void add_move_options(CLI::App& app) {
        add_many(app, "IMAGE", "", "POOL[/NAMESPACE]/IMAGE", [this](const auto& text) {
            if (!request_.source.name.empty())
                throw Error("unsupported", "this version moves one image for each command",
                            "Run one `poolshift move --detach` for each.");
            request_.source = ImageSpec::parse(text);
        })->required();
        app.add_option("--name", request_.name, "The image's new name")->type_name("NAME");
        app.add_option("--data-pool", request_.data_pool,
                       "Keep its data in this pool, such as an erasure-coded one")
            ->type_name("POOL");
        app.add_flag("--flatten", request_.flatten,
                     "Make the copy of a clone independent of its parent");
        add(app, "--method", "METHOD", "Default: auto", [this](const auto& text) {
            request_.method = enum_named<Method>(text);
        })->check(CLI::IsMember({"auto", "precopy", "mirror"}));
        add(app, "--max-pause", "DURATION", "The longest suspension of the guest; default 1s",
            [this](const auto& text) { request_.max_pause_ms = parse_duration(text); });
        add(app, "--bandwidth", "BYTES", "Limit on bytes written a second, such as 100M",
            [this](const auto& text) { request_.bandwidth = parse_size(text); });
        add(app, "--verify", "DEPTH", "full also compares every snapshot, trusting no change list",
            [this](const auto& text) {
                request_.verify = enum_named<Verification>(text).value_or(Verification::standard);
            })
            ->check(CLI::IsMember({"standard", "full"}));
        app.add_flag("--dry-run", dry_run_, "Run the checks, print the plan, and change nothing");
        add_waiting(app, true);
    }

    void add_moves() {
        const auto start = [this](Session& session) {
            return dry_run_ ? dry_run(session, request_) : move(session, request_, waiting_);
        };
        auto& to_pool = command(app_, "move", "Move an image to another pool", start);
        add(to_pool, "--to", "POOL", "[CLUSTER::]POOL[/NAMESPACE]", [this](const auto& text) {
            request_.to = PoolSpec::parse(text);
        })->required();
        add_move_options(to_pool);
        auto& to_type = command(app_, "retype", "Move an image to a configured volume type", start);
        to_type.add_option("--type", request_.type, "A [types.NAME] of the coordinators")
            ->type_name("NAME")
            ->required();
        add_move_options(to_type);
    }

    void add_jobs() {
        const auto for_job = [this](const char* name, const char* help,
                                    const Action& action) -> CLI::App& {
            auto& app = command(app_, name, help, action);
            app.add_option("ID", id_, "A move's id")->type_name("")->required();
            return app;
        };
        command(app_, "list", "List moves, newest first",
                [this](Session& session) { return list(session, limit_); })
            .add_option("--limit", limit_, "Default: 100")
            ->check(CLI::Range(1, 1000));
        for_job("show", "Show a move with its checks and timeline",
                [this](Session& session) { return show(session, id_); });
        add_waiting(for_job("wait", "Wait for a move to end",
                            [this](Session& session) { return wait(session, id_, waiting_); }),
                    false);
        add_waiting(for_job("cancel", "Back out of a move that has not passed its commit point",
                            [this](Session& session) { return cancel(session, id_, waiting_); }),
                    true);
        add_waiting(for_job("retry", "Look again at a move that needs attention",
                            [this](Session& session) { return retry(session, id_, waiting_); }),
                    true);
        for_job("forget", "End a move that needs attention, leaving every image as it is",
                [this](Session& session) { return forget(session, id_); });
    }

    std::vector<CLI::Option*> add_filter(CLI::App& app) {
        auto& filter = repair_.filter;
        return {
            add_many(app, "IMAGE", "", "Only what involves these images",
                     [&](const auto& text) { filter.images.push_back(ImageSpec::parse(text)); }),
            add_many(app, "--pool", "POOL", "Only this pool; repeatable",
                     [&](const auto& text) { filter.pools.push_back(PoolSpec::parse(text)); }),
            add_many(app, "--host", "NAME", "Only this host; repeatable",
                     [&](const auto& text) { filter.hosts.push_back(text); }),
            add_many(app, "--domain", "NAME", "Only this domain; repeatable",
                     [&](const auto& text) { filter.domains.push_back(text); }),
            add_many(app, "--connect", "URI",
                     "Ask this libvirt and Ceph directly, with no coordinator; repeatable",
                     [this](const auto& text) { uris_.push_back(text); })};
    }

    void add_audits() {
        auto& audit = command(
            app_, "verify",
            "Audit attachments: would every guest survive a reboot, on the right data?",
            [this](Session& session) {
                return latest_ ? verify_latest(session) : verify(session, repair_.filter, uris_);
            });
        auto* latest =
            audit.add_flag("--latest", latest_, "Print the coordinator's last scheduled audit");
        for (auto* option : add_filter(audit)) latest->excludes(option);
        auto& mend =
            command(app_, "repair", "Show what can be mended safely, and mend it with --yes",
                    [this](Session& session) { return repair(session, repair_, uris_); });
        add_filter(mend);
        mend.add_flag("--yes", repair_.act, "Act");
    }

    void add_fleet() {
        command(app_, "purge", "Remove retired sources whose deferment has ended",
                [this](Session& session) { return purge(session, dry_run_); })
            .add_flag("--dry-run", dry_run_, "Only list them");
        auto& fleet =
            *app_.add_subcommand("fleet", "The coordinators and agents")->require_subcommand(1);
        add_common(fleet);
        command(fleet, "status", "Show the leader and every member", fleet_status);
        auto& remove =
            command(fleet, "remove", "Forget a member that is gone for good",
                    [this](Session& session) { return fleet_remove(session, id_, force_); });
        remove.add_option("NAME", id_)->type_name("")->required();
        remove.add_flag("--force", force_, "Even if it is online or has a cutover");
    }

    CLI::App app_{
        "Moves Ceph RBD volumes between pools under running libvirt guests, and proves each move.",
        "poolshift"};
    Action chosen_;
    std::string config_;
    std::string format_ = "table";
    std::string id_;
    MoveRequest request_;
    WaitOptions waiting_;
    RepairRequest repair_;
    std::vector<std::string> uris_;
    std::size_t limit_ = 100;
    bool dry_run_ = false;
    bool latest_ = false;
    bool force_ = false;
};

}  // namespace
}  // namespace poolshift::cli

int main(int argc, char** argv) {
    try {
        return poolshift::cli::CommandLine().run(argc, argv);
    } catch (const std::exception& error) {
        std::cerr << "poolshift: " << error.what() << '\n';
        return poolshift::cli::failed;
    }
}
