#pragma once

#include <rados/librados.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <rados/librados_fwd.hpp>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <functional>
#include "lib/ceph/pool_map.hpp"
#include "poolshift/config/config.hpp"
#include "poolshift/model/storage/readers.hpp"
#include "poolshift/support/handle.hpp"

namespace poolshift::ceph {

/// Throws the Error for a negative errno. `action` completes "cannot ...".
[[noreturn]] void fail(std::int64_t result, std::string_view action);

template <class Result>
Result check(Result result, std::string_view action) {
    if (result < 0) fail(result, action);
    return result;
}

/// Returns false for ENOENT, and throws for any other failure.
bool found(std::int64_t result, std::string_view action);

class Cluster {
public:
    /// RADOS waits for ever by default. A write that runs into this limit may still apply.
    static constexpr std::chrono::seconds default_timeout{30};

    Cluster(std::string name, const ClusterConfig& config,
            std::chrono::seconds timeout = default_timeout,
            const std::optional<CephLogin>& login = std::nullopt);

    /// Returns the monitors that the cluster's ceph.conf names, without connecting.
    static std::vector<Monitor> configured_monitors(const ClusterConfig& config);
    /// Returns the monitors of ceph.conf without the cost of another client.
    std::vector<Monitor> configured_monitors() const;

    rados_t get() const { return handle_.get(); }
    const std::string& name() const { return name_; }
    std::string address() const;
    /// Returns an option's value, as ceph.conf and the monitors have set it for this client.
    std::string setting(const char* option) const;
    /// Returns the one that librados takes, which is the first that it can open.
    std::optional<std::string> keyring() const;
    /// Sets how long a request to an OSD may take.
    void set_timeout(std::chrono::seconds timeout) const;
    /// Returns each monitor's addresses. The address that every client can use comes first.
    std::vector<std::vector<Monitor>> monitors() const;
    /// Returns the current map. The monitors map every placement group to answer, so they are asked
    /// only when the OSD map has changed, and all connections share the result.
    std::shared_ptr<const PoolMap> pool_map() const;
    std::map<std::string, std::int64_t> pool_ids() const;
    std::vector<Release> releases() const;
    PoolSpace space(const std::string& pool) const;
    std::optional<std::string> find_pool(std::int64_t id) const;
    /// Returns the name of an image's data pool. Throws `missing-data-pool` if the pool is gone.
    std::string pool_name(std::int64_t id) const;
    /// No process is expected to wake from a stall of over 30 days and carry on.
    void blocklist(std::string address, std::chrono::seconds time = std::chrono::days(30)) const;

    /// Sends a command to the monitors.
    std::string command(const std::string& json) const;

private:
    std::string name_;
    Handle<rados_t, rados_shutdown> handle_;
};

/// Returns a C++ context, for the calls that the C API lacks.
librados::IoCtx cxx_context(rados_ioctx_t handle);

/// librbd's exclusive lock and `rbd lock add` both use this name, on an image's header.
inline constexpr auto lock_name = "rbd_lock";

struct Lock {
    std::string client{};
    std::string cookie{};
    std::string address{};
};

struct Watcher {
    std::string address{};
    std::uint64_t client = 0;
};

/// This object never exists. Removing it needs write access, and changes nothing.
inline constexpr auto probe_object = "rbd_data.poolshift-probe";

inline std::string header_of(const std::string& image_id) { return "rbd_header." + image_id; }

/// Holds an open pool, set to one of its namespaces. Copies share the handle and its settings.
class Pool {
public:
    Pool(const Cluster& cluster, const PoolSpec& spec);
    static std::optional<Pool> open(const Cluster& cluster, const PoolSpec& spec);

    rados_ioctx_t get() const { return handle_.get(); }
    const Cluster& cluster() const { return *cluster_; }
    const PoolSpec& spec() const { return spec_; }

    /// Returns up to `limit` omap keys that begin with `prefix` and sort after `after`.
    std::map<std::string, std::string> list_keys(const std::string& object,
                                                 const std::string& prefix,
                                                 const std::string& after = {},
                                                 std::size_t limit = SIZE_MAX) const;
    std::optional<std::string> read_key(const std::string& object, const std::string& key) const;

    using OnObject =
        std::function<bool(std::string_view name, const char* space, const char* locator)>;
    /// Lists the pool's objects, for as long as `visit` returns true.
    void for_each_object(const OnObject& visit) const;
    /// Returns the id that opening this name would find. metadata.cpp defines this function.
    std::optional<std::string> image_id(const std::string& name) const;
    std::vector<Watcher> watchers(const std::string& image_id) const;
    std::vector<Watcher> answering_watchers(const std::string& image_id) const;
    void ask_to_unlock(const std::string& image_id) const;
    std::vector<Lock> locks(const std::string& image_id) const;
    /// Returns the addresses of the clients that hold a lock on the image.
    std::vector<std::string> lock_owners(const std::string& image_id) const;

private:
    Pool(const Cluster& cluster, PoolSpec spec, rados_ioctx_t handle);

    const Cluster* cluster_;
    PoolSpec spec_;
    std::shared_ptr<void> handle_;
};

/// Returns a cluster's settings, and throws if it has none.
const ClusterConfig& config_of(const Clusters& clusters, const std::string& name);

}  // namespace poolshift::ceph
