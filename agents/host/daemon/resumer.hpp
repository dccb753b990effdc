#pragma once

#include <sys/types.h>

#include <map>
#include <mutex>

#include "agents/host/host.hpp"
#include "poolshift/config/config.hpp"

namespace poolshift::agent {

/// Runs the resumer in a process and a session of its own, which outlive the agent by a moment.
class ResumerProcess : public Resumer {
public:
    /// Forks, so it must run before any thread starts, and before the state folder is locked.
    explicit ResumerProcess(const Config& config);

    void arm(const DiskRef& disk, int run, Time deadline) override;
    void note_resumed(const std::string& uuid) override;
    void disarm(const std::string& uuid) override;
    bool has_resumed(const std::string& uuid, Time since) override;
    void watch_name(const std::string& uuid, const ImageRef& source, Time deadline,
                    Time latest) override;
    void leave_name(const std::string& uuid) override;

    /// Throws if the process has ended.
    void require_alive() const;

private:
    std::filesystem::path folder_;
    int socket_ = -1;
    pid_t pid_ = 0;
    std::mutex mutex_;
    /// Holds when each guest's suspension was last armed. No two times are the same, and the
    /// resumer's stamp file repeats the time, so a late or left-over stamp does not count.
    std::map<std::string, Time> armed_at_;
    Time last_armed_at_{};
};

}  // namespace poolshift::agent
