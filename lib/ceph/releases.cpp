#include <rbd/librbd.h>

#include "lib/ceph/rados.hpp"
#include "poolshift/ceph/ceph.hpp"

namespace poolshift::ceph {

Release librbd_release() {
    int major = 0;
    int minor = 0;
    int patch = 0;
    rbd_version(&major, &minor, &patch);
    return release(Release(major), Release(minor), Release(patch));
}

std::vector<Release> cluster_releases(const Clusters& clusters, const std::string& name) {
    return Cluster(name, config_of(clusters, name)).releases();
}

}  // namespace poolshift::ceph
