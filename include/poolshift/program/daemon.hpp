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

    Daemon(Program program, std::string config_option);

    /// As last loaded.
    std::shared_ptr<const Config> config() const;
    /// This daemon's section as it was at the start: where it listens and keeps its files.
    const DaemonConfig& own() const { return own_; }

    /// Empty if the files have never been written.
    std::string deployed_by() const;
    void deploy() const;
    /// Logs a failure, which a rollout notices by the stamp.
    void try_to_deploy() const;

    /// Says that it is ready, reloads on each SIGHUP, and returns on SIGTERM or SIGINT.
    void run_until_stopped();
    /// Feeds systemd's watchdog.
    static void pulse();
    /// Ends the process at once. The daemons recover from being killed at any moment, so threads
    /// that are blocked in Ceph or libvirt need not be waited for.
    [[noreturn]] static void exit_now();
    /// Likewise, with the error's cause, remedy and exit status.
    [[noreturn]] static void fail(const Error& error);

private:
    void load();

    Program program_;
    std::string config_option_;
    mutable std::mutex mutex_;
    std::shared_ptr<const Config> config_;
    DaemonConfig own_;
};

/// A daemon's `main`. Its exit status is 2 for bad usage, 78 for a bad configuration or level,
/// which systemd does not restart, and 1 for any other failure.
int run_daemon(int argc, char** argv, const Daemon::Program& program);

}  // namespace poolshift
