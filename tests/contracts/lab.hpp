#pragma once

#include <unistd.h>

#include "lib/ceph/rados.hpp"
#include "poolshift/ceph/ceph.hpp"
#include "poolshift/model/storage/storage.hpp"

namespace poolshift::testing {

/// Gives a variable of `integration/lab env`. Without a lab these tests fail.
inline std::string from_lab(const std::string& variable) {
    if (const char* value = secure_getenv(variable.c_str())) return value;
    throw std::runtime_error(variable + " is not set; see `integration/lab env`");
}

inline Clusters lab_clusters() { return {{std::string(default_cluster), {from_lab("CEPH_CONF")}}}; }

struct Lab {
    ceph::Cluster cluster{std::string(default_cluster), lab_clusters().begin()->second};
    ceph::Pool slow{cluster, {.name = "volumes.hdd"}};
    ceph::Pool fast{cluster, {.name = "volumes"}};
    std::unique_ptr<Storage> storage = ceph::open_storage(lab_clusters());
};

inline constexpr Layout default_layout{61, 1U << 22U, 1U << 22U, 1};

inline std::string unique_name() {
    static int count = 0;
    return "test-" + std::to_string(getpid()) + "-" + std::to_string(++count);
}

}  // namespace poolshift::testing
