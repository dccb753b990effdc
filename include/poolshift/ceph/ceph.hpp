#pragma once

#include <memory>
#include <string>

#include "poolshift/config/config.hpp"
#include "poolshift/model/stack.hpp"
#include "poolshift/model/storage/client.hpp"
#include "poolshift/model/store.hpp"

namespace poolshift::ceph {

/// Connects to each cluster when it is first needed. Threads may share the result.
std::unique_ptr<Storage> open_storage(Clusters clusters, OnConnect on_connect = {});

Release librbd_release();
/// Returns the releases that the cluster's monitors and OSDs run, oldest first.
std::vector<Release> cluster_releases(const Clusters& clusters, const std::string& name);

/// Opens a store that keeps its objects in RADOS omap.
std::unique_ptr<Store> open_store(const Clusters& clusters, const PoolSpec& pool);

}  // namespace poolshift::ceph
