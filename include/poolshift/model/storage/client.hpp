#pragma once

#include <functional>
#include <memory>
#include <string>

#include "poolshift/support/fields.hpp"

namespace poolshift {

/// One RADOS connection. Once it is blocklisted, nothing that it has sent can take effect.
struct CephClient {
    std::string cluster{};
    std::string address{};
};
POOLSHIFT_FIELDS(CephClient, cluster, address)

/// Is called before each new connection is used, so that the owner can record it durably.
using OnConnect = std::function<void(const CephClient&)>;

class Storage;
using OpenStorage = std::function<std::unique_ptr<Storage>(OnConnect)>;

}  // namespace poolshift
