#pragma once

#include "lib/ceph/rados.hpp"

namespace poolshift::ceph {

/// As PoolReader::census.
PoolCensus take_census(const Pool& pool);

}  // namespace poolshift::ceph
