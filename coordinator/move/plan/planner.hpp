#pragma once

#include <vector>

#include "coordinator/fleet/hosts.hpp"
#include "coordinator/move/plan/request.hpp"
#include "coordinator/move/plan/room.hpp"
#include "coordinator/records/drivers.hpp"
#include "coordinator/records/retired.hpp"
#include "poolshift/model/storage/readers.hpp"

namespace poolshift {

/// Planning looks at nothing but these.
struct Planning {
    const Config& config;
    const RetiredIndex& retired;
    ImageReader& storage;
    Inspection& hosts;
    int level = fleet_level().writing;
    /// Other moves will take this space.
    Promises promised{};
    /// A clone that needs only another parent may get that with no copy.
    bool may_follow = true;
    /// Returns what OpenStack's drivers have announced. A new leader first waits for them.
    std::function<Drivers()> drivers = [] { return Drivers({}); };
};

struct Planned {
    Route route{};
    /// A delay should pass by itself, and must do so before the copy starts.
    std::optional<Problem> delay{};
    /// The plan's notes repeat these warnings.
    std::vector<std::string> warnings{};
    std::vector<VolumeUser> guests{};
    struct {
        std::uint64_t size = 0;
        std::string data_pool{};
    } source{};
    /// The plan's notes also repeat these changes of the disks' monitors and credentials.
    std::set<std::string> changes{};
};

/// Runs every check and changes nothing. Throws the reason if the move is refused. `parents_plan`
/// is that of an earlier move in the same batch, of the parent of a clone.
Planned plan_move(const ResolvedRequest& request, const Planning& planning,
                  const Plan* parents_plan = nullptr);

}  // namespace poolshift
