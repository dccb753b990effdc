#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "agents/host/cutover_record.hpp"
#include "agents/host/state_folder.hpp"

namespace poolshift::agent {

/// Keeps the guard's file: the coordinator's list, and this host's own cutovers on top of it.
class GuardKeeper {
public:
    explicit GuardKeeper(StateFolder& folder);

    /// Empty until the coordinator's list has been written, so that it is sent again.
    std::string revision() const;
    void accept(const GuardList& list, const std::string& revision);
    void follow(const CutoverRecord& record);
    /// Writes the file again if an earlier write failed, or someone has changed it.
    void refresh();

private:
    struct Own {
        std::vector<GuardEntry> entries{};
        /// The agent starts this guest itself, on whichever image it has proved right.
        bool restarting = false;

        bool operator==(const Own&) const = default;
    };

    void write();

    StateFolder& folder_;
    mutable std::mutex mutex_;
    GuardList fleet_;
    std::string revision_;
    std::map<std::string, Own> own_;
    std::string written_;
};

}  // namespace poolshift::agent
