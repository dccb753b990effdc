#pragma once

// These rules leave volumes out of a retype, with no I/O. The drivers check each again at its turn.

#include "coordinator/cli/openstack/cloud.hpp"

namespace poolshift::cli::openstack {

bool is_uuid(std::string_view text);

/// Cinder's own filter of pools by type fails on thin pools. An extra spec that compares numbers
/// passes here, and is left to Cinder's scheduler at each volume's turn.
bool may_have(const Backend& backend, const CinderType& type);

/// Objects to a volume that Cinder or Glance keeps for itself. A whole type's retype skips those.
std::optional<Problem> internal_volume(const Volume& volume);
/// Says why the volume cannot change to any other type now.
std::optional<Problem> obstacle(const Volume& volume,
                                const std::map<std::string, Backend>& backends);
/// Says why the volume cannot change between these types, to a back end in that availability zone.
std::optional<Problem> obstacle(const Volume& volume, const CinderType& from, const CinderType& to,
                                const std::string& zone);

}  // namespace poolshift::cli::openstack
