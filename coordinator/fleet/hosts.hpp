#pragma once

#include <string>
#include <vector>

#include "poolshift/model/messages.hpp"
#include "poolshift/model/stack.hpp"

namespace poolshift {

class Inventory {
public:
    virtual ~Inventory() = default;

    /// One report for each host, also for those that could not be asked.
    virtual std::vector<HostReport> inventory(const InventoryRequest& request) = 0;
    /// Those that it no longer asks, oldest first.
    virtual std::vector<Revocation> removed_hosts() { return {}; }
};

/// All that an audit and a repair need of the hosts.
class Definitions : public virtual Inventory {
public:
    virtual void repoint(const std::string& host, const RepointRequest& request) = 0;
};

/// All that planning needs of them.
class Inspection : public virtual Inventory {
public:
    virtual void check_access(const std::string& host, const AccessRequest& request) = 0;
    /// Nothing if its agent is too old to say.
    virtual std::optional<HostStack> stack(const std::string& host) = 0;
};

/// The fleet's agents, by name.
class Hosts : public Definitions, public Inspection {
public:
    virtual CutoverStatus cutover(const std::string& host, const CutoverRequest& request) = 0;
    /// Has the agents fetch the epoch and the guard's list now. One that misses this gets them
    /// with its next heartbeat.
    virtual void wake() = 0;
    /// By its path, each image that a host which cannot be asked was last seen with.
    virtual std::map<std::string, Problem> awaited_paths() { return {}; }
};

}  // namespace poolshift
