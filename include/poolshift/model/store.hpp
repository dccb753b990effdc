#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "poolshift/support/time.hpp"

namespace poolshift {

/// Changes to one object, made together or not at all.
struct Transaction {
    /// The object must have this revision. A new object's revision is empty.
    std::string expected_revision{};
    std::string new_revision{};
    std::map<std::string, std::string> set{};
    std::vector<std::string> erase{};
};

/// Small objects of ordered keys, and one lease.
class Store {
public:
    static constexpr auto revision_key = "revision";
    static constexpr std::chrono::seconds usual_timeout{5};

    virtual ~Store() = default;

    virtual std::optional<std::string> get(const std::string& object, const std::string& key) = 0;
    /// Returns up to `limit` keys that begin with `prefix` and sort after `after`.
    virtual std::map<std::string, std::string> list(const std::string& object,
                                                    const std::string& prefix,
                                                    const std::string& after,
                                                    std::size_t limit) = 0;
    /// Returns false if the object's revision is not the expected one.
    virtual bool commit(const std::string& object, const Transaction& transaction) = 0;

    /// Sets how long later calls wait for Ceph.
    virtual void set_timeout(std::chrono::seconds timeout) = 0;

    virtual bool acquire_lease(Millis duration) = 0;
    /// Returns false if the lease had expired, even if nobody else has taken it.
    virtual bool renew_lease(Millis duration) = 0;
    virtual void release_lease() = 0;
};

}  // namespace poolshift
