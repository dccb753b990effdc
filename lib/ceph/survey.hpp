#pragma once

#include <vector>

#include "lib/ceph/rados.hpp"
#include "poolshift/model/survey.hpp"

namespace poolshift::ceph {

/// Adds the cluster's monitors, its RBD pools and the pools in `also`, with all their namespaces.
void add_to_survey(Survey& survey, const Cluster& cluster, const std::vector<PoolSpec>& also);

std::vector<SurveyedPool> list_pool(const Pool& pool);

}  // namespace poolshift::ceph
