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
    /// The object's revision must be this; a new object's is empty.
    std::string expected_revision{};
    std::string new_revision{};
    std::map<std::string, std::string> set{};
    std::vector<std::string> erase{};
};

/// Small objects of ordered keys, and one lease.
class Store {
public:
    static constexpr auto revision_key = "revision";

    virtual ~Store() = default;

    virtual std::optional<std::string> get(const std::string& object, const std::string& key) = 0;
    /// Up to `limit` keys that begin with `prefix` and sort after `after`.
    virtual std::map<std::string, std::string> list(const std::string& object,
                                                    const std::string& prefix,
                                                    const std::string& after,
                                                    std::size_t limit) = 0;
    /// False if the revision was another.
    virtual bool commit(const std::string& object, const Transaction& transaction) = 0;

    virtual bool acquire_lease(Millis duration) = 0;
    /// False if it had expired, even if nobody else has taken it.
    virtual bool renew_lease(Millis duration) = 0;
    virtual void release_lease() = 0;
};

}  // namespace poolshift
