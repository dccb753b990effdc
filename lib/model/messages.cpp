#include "poolshift/model/messages.hpp"

#include "poolshift/model/json.hpp"

namespace poolshift {

Member Member::self(std::string name, Role role, std::string url) {
    const std::string own(poolshift::version());
    return {std::move(name), role, std::move(url), own, own, oldest_format_level, format_level};
}

POOLSHIFT_CODEC(AccessRequest);
POOLSHIFT_CODEC(CutoverRequest);
POOLSHIFT_CODEC(CutoverStatus);
POOLSHIFT_CODEC(ErrorReply);
POOLSHIFT_CODEC(Heartbeat);
POOLSHIFT_CODEC(HeartbeatReply);
POOLSHIFT_CODEC(HostReport);
POOLSHIFT_CODEC(InventoryRequest);
POOLSHIFT_CODEC(Leadership);
POOLSHIFT_CODEC(Member);
POOLSHIFT_CODEC(Nothing);
POOLSHIFT_CODEC(RepointRequest);
POOLSHIFT_CODEC(Throttle);

}  // namespace poolshift
