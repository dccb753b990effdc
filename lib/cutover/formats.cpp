#include "poolshift/cutover/claim.hpp"
#include "poolshift/model/json.hpp"

namespace poolshift {

POOLSHIFT_FORMAT(Claim, "claim");

}  // namespace poolshift
