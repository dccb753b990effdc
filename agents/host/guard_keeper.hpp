#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "agents/host/state_folder.hpp"
#include "poolshift/model/messages.hpp"

namespace poolshift::agent {

/// Keeps the guard's file: the coordinator's list, and this host's own cutovers on top of it.
class GuardKeeper {
public:
    explicit GuardKeeper(StateFolder& folder);

    /// Returns "" until the coordinator's list has been written, so that the list is sent again.
    std::string revision() const;
    void accept(const GuardList& list, const std::string& revision);
    /// While a move has a cutover on this host, these entries stand in place of the coordinator's.
    /// Passing no `entries` says that the cutover has ended.
    void follow(const CutoverRequest& request, std::optional<std::vector<GuardEntry>> entries);
    /// Returns the move's source, as the guard's entries name it.
    std::optional<ImageSpec> source_of(const std::string& move) const;
    /// Writes the file again if an earlier write failed, or someone has changed it.
    void refresh();

private:
    void write();

    StateFolder& folder_;
    mutable std::mutex mutex_;
    GuardList fleet_;
    std::string revision_;
    std::map<std::string, std::vector<GuardEntry>> own_;
    std::string written_;
};

}  // namespace poolshift::agent
