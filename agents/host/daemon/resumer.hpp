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
    explicit ResumerProcess(const Config& config);

    void arm(const DiskRef& disk, int run, Time deadline) override;
    void disarm(const std::string& uuid) override;
    bool has_resumed(const std::string& uuid, Time since) override;
    void watch_name(const std::string& uuid, const ImageRef& source, Time deadline) override;
    void leave_name(const std::string& uuid) override;

    /// Throws if the process has ended.
    void require_alive() const;

private:
    std::filesystem::path folder_;
    int socket_ = -1;
    pid_t pid_ = 0;
    std::mutex mutex_;
    /// When each guest's suspension was last armed; no two are the same. The resumer's stamp
    /// repeats that time, so a stamp that comes late or was left behind does not count.
    std::map<std::string, Time> armed_at_;
    Time last_armed_at_{};
};

}  // namespace poolshift::agent
