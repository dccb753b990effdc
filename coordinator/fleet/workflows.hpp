#pragma once

#include <mutex>

#include "coordinator/records/drivers.hpp"
#include "coordinator/records/hand_over.hpp"

namespace poolshift {

/// Remembers the services that have lately told this leader that they answer hand-overs.
class Workflows {
public:
    explicit Workflows(Time now) : since_(now) {}

    void note(const Workflow& workflow, Time now);
    WorkflowList list(Time now);
    /// Waits until every driver has had the time to report to this leader.
    Drivers drivers(Clock& clock);

private:
    void forget_silent(Time now);

    Time since_;
    std::mutex mutex_;
    std::map<std::string, std::pair<Workflow, Time>> heard_;
};

}  // namespace poolshift
