#pragma once

#include "coordinator/batch/dispatcher.hpp"
#include "coordinator/server/audits.hpp"

namespace poolshift {

/// Does the leader's upkeep. Call each method about once a second, on a thread that may block.
class Housekeeper {
public:
    Housekeeper(const Daemon& daemon, Journal& journal, CephAccess& ceph)
        : daemon_(daemon), journal_(journal), ceph_(ceph) {}

    void watch_pools(Dispatcher& dispatcher);
    void prune_and_audit(Audits& audits);

private:
    const Daemon& daemon_;
    Journal& journal_;
    CephAccess& ceph_;
    std::shared_ptr<const Config> connected_with_ = daemon_.config();
    std::string names_checked_;
    Time audited_{};
    Time pruned_{};
};

}  // namespace poolshift
