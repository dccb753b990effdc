#pragma once

#include <mutex>

#include "coordinator/move/plan/planner.hpp"

namespace poolshift {

/// Hands a batch's jobs over to OpenStack's drivers, for a reconnect or the drain of a cluster.
/// Any thread may use it.
class CloudRecords {
public:
    /// `hosts` is a whole inventory. Both must outlive this.
    CloudRecords(const Planning& planning, const std::vector<HostReport>& hosts)
        : planning_(planning), hosts_(hosts) {}

    /// Returns the request with what the image's manager needs, so that its records follow. Throws
    /// if OpenStack's own settings would undo the job.
    MoveRequest complete(MoveRequest request, const std::vector<Attachment>& users);

private:
    const Drivers& drivers();
    const ComputeHost& compute_host(const std::string& agent);
    void add_nova(MoveRequest& request, const Attachment& user);
    void add_cinder(MoveRequest& request);

    const Planning& planning_;
    const std::vector<HostReport>& hosts_;
    std::mutex mutex_;
    std::optional<Drivers> drivers_;
};

}  // namespace poolshift
