#pragma once

// The API says in these types whether a pool or a cluster can be deleted. The fields are a contract
// with users' programs.

#include "coordinator/records/gaps.hpp"
#include "poolshift/model/image.hpp"

namespace poolshift {

struct DeletionRequest {
    /// A request has one of the two.
    PoolSpec pool{};
    std::optional<std::string> cluster{};
};
POOLSHIFT_FIELDS(DeletionRequest, pool, cluster)

/// The order matters: one thing that needs the pool settles the verdict, whatever is unknown.
BOOST_DEFINE_ENUM_CLASS(DeletionVerdict, safe, unknown, needed)

struct DeletionReason {
    /// The code is stable across releases.
    std::string code{};
    DeletionVerdict verdict = DeletionVerdict::needed;
    std::string subject{};
    std::string message{};
    std::string remedy{};
};
POOLSHIFT_FIELDS(DeletionReason, code, verdict, subject, message, remedy)

struct DeletionReport {
    PoolSpec pool{};
    /// A reply that lacks the verdict must not read as safe.
    DeletionVerdict verdict = DeletionVerdict::unknown;
    std::vector<DeletionReason> reasons{};
    std::vector<std::string> checked{};
    std::vector<Gap> unchecked{};
    /// This is set, and `pool` is empty, if the report is about a whole cluster.
    std::optional<std::string> cluster{};
};
POOLSHIFT_FIELDS(DeletionReport, pool, verdict, reasons, checked, unchecked, cluster)

}  // namespace poolshift
