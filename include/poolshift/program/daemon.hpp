#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "poolshift/config/config.hpp"
#include "poolshift/model/peer.hpp"

namespace poolshift {

/// A daemon's configuration, its generated files, and its dealings with systemd.
class Daemon {
public:
    struct Program {
        Role role = Role::agent;
        std::string description{};
        /// Writes the files that this version generates.
        std::function<void(const Config&)> deploy{};
        std::function<void(Daemon&)> serve{};
    };

    Daemon(Program program, std::string config_option, char** arguments);

    /// Returns the configuration as it was last loaded.
    std::shared_ptr<const Config> config() const;
    /// Returns this daemon's section as it was at the start: where it listens and keeps its files.
    const DaemonConfig& own() const { return own_; }

    /// Returns the version that wrote the generated files, or an empty string if none has.
    std::string deployed_by() const;
    void deploy() const;
    /// Deploys, and only logs a failure. A rollout notices the failure by `deployed_by`.
    void try_to_deploy() const;

    /// Tells systemd that the daemon is ready, and reloads on SIGHUP. Returns on SIGTERM or SIGINT,
    /// and when the host's clock has been set.
    void run_until_stopped();
    /// Feeds systemd's watchdog.
    static void pulse();
    /// Ends the process at once. The daemons recover from being killed at any moment, so threads
    /// that are blocked in Ceph or libvirt need not be waited for. If the clock was set, the
    /// program starts again in the same process.
    [[noreturn]] void exit_now() const;
    /// Prints the error's cause and remedy, and ends the process at once with the error's status.
    [[noreturn]] static void fail(const Error& error);

private:
    void load();

    Program program_;
    std::string config_option_;
    char** arguments_;
    bool starts_again_ = false;
    mutable std::mutex mutex_;
    std::shared_ptr<const Config> config_;
    DaemonConfig own_;
};

/// Runs as a daemon's `main`. Returns 2 for bad usage, 78 for a bad configuration or level, after
/// which systemd does not restart the daemon, and 1 for any other failure.
int run_daemon(int argc, char** argv, const Daemon::Program& program);

}  // namespace poolshift
