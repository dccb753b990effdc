#include <fmt/core.h>

#include "lib/ceph/class_calls.hpp"
#include "poolshift/ceph/ceph.hpp"

namespace poolshift::ceph {
namespace {

constexpr auto lease_object = "poolshift.lease";
constexpr auto lease_name = "leader";
constexpr auto lease_cookie = "poolshift";

Pool open_pool(const Cluster& cluster, const PoolSpec& spec) {
    auto pool = Pool::open(cluster, spec);
    if (pool) return std::move(*pool);
    throw Error(code::bad_config,
                fmt::format("the journal's pool '{}' does not exist", to_string(spec)),
                "Create a small replicated pool of that name, apart from any that holds volumes.");
}

class RadosStore : public Store {
public:
    RadosStore(const Clusters& clusters, const PoolSpec& pool)
        : cluster_(pool.cluster, config_of(clusters, pool.cluster), usual_timeout),
          pool_(open_pool(cluster_, pool)) {}

    std::optional<std::string> get(const std::string& object, const std::string& key) override {
        return pool_.read_key(object, key);
    }

    std::map<std::string, std::string> list(const std::string& object, const std::string& prefix,
                                            const std::string& after, std::size_t limit) override {
        return pool_.list_keys(object, prefix, after, limit);
    }

    bool commit(const std::string& object, const Transaction& transaction) override {
        const int result = write_record(pool_, object, [&](rados_write_op_t operation) {
            rados_write_op_create(operation, LIBRADOS_CREATE_IDEMPOTENT, nullptr);
            rados_write_op_omap_cmp(operation, revision_key, LIBRADOS_CMPXATTR_OP_EQ,
                                    transaction.expected_revision.data(),
                                    transaction.expected_revision.size(), nullptr);
            for (const auto& key : transaction.erase) remove_key(operation, key);
            for (const auto& [key, value] : transaction.set) set_key(operation, key, value);
            set_key(operation, revision_key, transaction.new_revision);
        });
        return result != -ECANCELED && check(result, "write the journal") >= 0;
    }

    void set_timeout(std::chrono::seconds timeout) override { cluster_.set_timeout(timeout); }

    bool acquire_lease(Millis duration) override { return lock(duration, 0); }

    // MAY_RENEW would silently retake a lease that had expired.
    bool renew_lease(Millis duration) override {
        return lock(duration, LIBRADOS_LOCK_FLAG_MUST_RENEW);
    }

    void release_lease() override {
        found(rados_unlock(pool_.get(), lease_object, lease_name, lease_cookie),
              "release the lease");
    }

private:
    bool lock(Millis duration, std::uint8_t flags) {
        timeval limit{duration.count() / 1000, duration.count() % 1000 * 1000};
        const int result = rados_lock_exclusive(pool_.get(), lease_object, lease_name, lease_cookie,
                                                "", &limit, flags);
        if (result == -EBUSY || result == -EEXIST) return false;
        return found(result, "take the leader's lease");
    }

    Cluster cluster_;
    Pool pool_;
};

}  // namespace

std::unique_ptr<Store> open_store(const Clusters& clusters, const PoolSpec& pool) {
    return std::make_unique<RadosStore>(clusters, pool);
}

}  // namespace poolshift::ceph
