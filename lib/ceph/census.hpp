#pragma once

#include "lib/ceph/rados.hpp"

namespace poolshift::ceph {

/// Implements PoolReader::census.
PoolCensus take_census(const Pool& pool);

}  // namespace poolshift::ceph
