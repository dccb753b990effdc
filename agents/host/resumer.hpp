#pragma once

#include <sys/types.h>

#include <map>
#include <mutex>

#include "agents/host/host.hpp"
#include "poolshift/config/config.hpp"

namespace poolshift::agent {

/// A process of its own, in a session of its own, which outlives the agent by a moment.
class ResumerProcess : public Resumer {
public:
    /// Forks, so it must come before any thread, and before the state folder is locked.
    explicit ResumerProcess(const AgentConfig& config);

    void arm(const DiskRef& disk, int run, Time deadline) override;
    void disarm(const std::string& uuid) override;
    bool has_resumed(const std::string& uuid) override;

    /// Throws if the process has ended.
    void require_alive() const;

private:
    std::filesystem::path folder_;
    int socket_ = -1;
    pid_t pid_ = 0;
    std::mutex mutex_;
    std::uint64_t count_ = 0;
    /// By guest. A stamp that is late to be written has an earlier one.
    std::map<std::string, std::string> serials_;
};

}  // namespace poolshift::agent
