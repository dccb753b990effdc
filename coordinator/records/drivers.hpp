#pragma once

// The OpenStack drivers announce themselves as workflows, with their services' settings.

#include "coordinator/records/hand_over.hpp"
#include "coordinator/records/job.hpp"

namespace poolshift {

/// At the default `reconcile_interval`, every driver reports to a new leader within this time.
inline constexpr Millis roll_call = std::chrono::seconds(15);

struct ComputeHost {
    std::string name{};
    std::string agent{};
    /// Nova looks for ephemeral disks in these pools, and logs in so. The cluster is empty where
    /// the driver has not been told its name.
    std::map<PoolSpec, std::optional<Credentials>> pools{};

    /// A pool with no cluster is taken to be in `home`.
    const std::optional<Credentials>* login_to(const PoolSpec& pool, const std::string& home) const;
};

struct CinderBackend {
    /// The format is HOST@BACKEND#POOL.
    std::string name{};
    PoolSpec pool{};
    /// These are the fields of a move to the back end.
    MoveRequest move{};
};

struct Drivers {
    explicit Drivers(const std::vector<Workflow>& workflows);

    std::vector<ComputeHost> hosts;
    /// The members of an active/active back end count as one.
    std::vector<CinderBackend> backends;
};

}  // namespace poolshift
