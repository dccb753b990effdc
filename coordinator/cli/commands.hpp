#pragma once

#include <optional>
#include <string>
#include <vector>

#include "coordinator/audit/report.hpp"
#include "coordinator/job.hpp"
#include "poolshift/config/config.hpp"
#include "poolshift/http/leader_client.hpp"

namespace poolshift::cli {

enum Exit : int { done = 0, failed = 1, usage = 2, unreachable = 3, timed_out = 4 };

enum class Format { table, json, plugin };

/// What every command has: the output format, and the way to the leader.
class Session {
public:
    Session(std::string config_option, Format format);

    Format format() const { return format_; }
    Config config(IfAbsent absent) const;
    /// Keeps trying through a change of leader. Only for requests that may be repeated.
    std::string call(const http::Request& request, Millis timeout = std::chrono::seconds(5));
    /// Prints the JSON, or else the table.
    void print(const std::string& json, const std::string& table) const;

private:
    std::string config_option_;
    Format format_;
    std::optional<http::LeaderClient> client_;
    bool reached_ = false;
};

struct WaitOptions {
    bool detach = false;
    std::optional<Millis> timeout{};
};

int move(Session& session, const MoveRequest& request, const WaitOptions& options);
int dry_run(Session& session, const MoveRequest& request);
int list(Session& session, std::size_t limit);
int show(Session& session, const std::string& id);
int wait(Session& session, const std::string& id, const WaitOptions& options);
int cancel(Session& session, const std::string& id, const WaitOptions& options);
int retry(Session& session, const std::string& id, const WaitOptions& options);
int forget(Session& session, const std::string& id);

int purge(Session& session, bool dry_run);
int fleet_status(Session& session);
int fleet_remove(Session& session, const std::string& name, bool force);

/// With `uris`, these two go straight to libvirt and Ceph.
int verify(Session& session, const AuditFilter& filter, const std::vector<std::string>& uris);
int repair(Session& session, const RepairRequest& request, const std::vector<std::string>& uris);
int verify_latest(Session& session);

Exit exit_status_of(const Error& error);
/// Prints the cause and the remedy on standard error.
void complain(const Problem& problem);

}  // namespace poolshift::cli
