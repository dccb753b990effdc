#pragma once

#include <optional>

#include "lib/ceph/rados.hpp"

namespace poolshift::ceph {

/// Explains a failure to connect that this librados may have caused, by not knowing keys of the
/// type aes256k. librados itself gives only an errno.
std::optional<Problem> blame_on_library(const Cluster& cluster, std::string_view user, int result);

}  // namespace poolshift::ceph
