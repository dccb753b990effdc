#pragma once

#include <string>
#include <vector>

#include "poolshift/model/messages.hpp"
#include "poolshift/model/stack.hpp"

namespace poolshift {

class Inventory {
public:
    virtual ~Inventory() = default;

    /// Returns one report for each host, even for a host that could not be asked.
    virtual std::vector<HostReport> inventory(const InventoryRequest& request) = 0;
    /// Returns the hosts that were removed from the fleet, oldest first.
    virtual std::vector<Revocation> removed_hosts() { return {}; }
};

/// This is all that an audit and a repair need of the hosts.
class Definitions : public virtual Inventory {
public:
    virtual void repoint(const std::string& host, const RepointRequest& request) = 0;
};

/// This is all that planning needs of the hosts.
class Inspection : public virtual Inventory {
public:
    virtual void check_access(const std::string& host, const AccessRequest& request) = 0;
    /// Returns nothing if the host's agent is too old to say.
    virtual std::optional<HostStack> stack(const std::string& host) = 0;
};

/// Calls the fleet's agents by name.
class Hosts : public Definitions, public Inspection {
public:
    virtual CutoverStatus cutover(const std::string& host, const CutoverRequest& request) = 0;
    /// Has the agents fetch the epoch and the guard's list now. An agent that misses this call gets
    /// them with its next heartbeat.
    virtual void wake() = 0;
    /// Returns, by path, each image that was last seen on a host which cannot be asked.
    virtual std::map<std::string, Problem> awaited_paths() { return {}; }
    /// Serves the plan that a move makes as it starts. A new request is planned without it.
    virtual Inspection& recently() { return *this; }
};

}  // namespace poolshift
