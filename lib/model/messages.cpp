#include "poolshift/model/messages.hpp"

#include "poolshift/model/json.hpp"
#include "poolshift/model/storage_pools.hpp"

namespace poolshift {

Member Member::self(const Peer& peer, std::string url, std::string deployed_by) {
    return {peer.name,
            peer.role,
            std::move(url),
            std::string(poolshift::version()),
            std::move(deployed_by),
            supported_levels().oldest,
            supported_levels().newest};
}

POOLSHIFT_FORMAT(AccessRequest, "access-request");

POOLSHIFT_FORMAT(CutoverRequest, "cutover-request");
POOLSHIFT_FORMAT(CutoverStatus, "cutover-status");
POOLSHIFT_FORMAT(Heartbeat, "heartbeat");
POOLSHIFT_FORMAT(HeartbeatReply, "heartbeat-reply");
POOLSHIFT_FORMAT(HostHealth, "host-health");
POOLSHIFT_FORMAT(HostReport, "host-report");
POOLSHIFT_FORMAT(InventoryRequest, "inventory-request");
POOLSHIFT_FORMAT(Member, "member");
POOLSHIFT_FORMAT(RepointRequest, "repoint-request");

POOLSHIFT_CODEC(Certificate);
POOLSHIFT_CODEC(CertificateRequest);
POOLSHIFT_CODEC(ErrorReply);
POOLSHIFT_CODEC(Leadership);
POOLSHIFT_CODEC(Nothing);
POOLSHIFT_CODEC(StoragePoolList);

}  // namespace poolshift
