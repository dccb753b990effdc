#pragma once

#include <unistd.h>

#include "poolshift/ceph/ceph.hpp"

namespace poolshift::testing {

/// The lab's cluster, which CEPH_CONF names. Without one these tests fail.
inline const Clusters& lab_clusters() {
    static const Clusters clusters = [] {
        const char* conf = secure_getenv("CEPH_CONF");
        if (conf == nullptr)
            throw std::runtime_error("CEPH_CONF is not set; see `integration/lab env`");
        return Clusters{{std::string(default_cluster), {conf}}};
    }();
    return clusters;
}

inline std::string unique_name() {
    static int count = 0;
    return "test-" + std::to_string(getpid()) + "-" + std::to_string(++count);
}

}  // namespace poolshift::testing
