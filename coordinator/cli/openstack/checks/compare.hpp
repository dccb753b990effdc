#pragma once

#include "coordinator/cli/openstack/cloud.hpp"
#include "coordinator/records/audit_report.hpp"

namespace poolshift::cli::openstack {

/// Finds where Cinder's records disagree with what an audit saw. It does no I/O.
std::vector<Finding> compare(const std::vector<Volume>& volumes,
                             const std::map<std::string, Backend>& backends,
                             const Observations& seen);

}  // namespace poolshift::cli::openstack
