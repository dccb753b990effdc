#pragma once

// Why a volume is left out of a retype. It does no I/O. The drivers check again at its turn.

#include "coordinator/cli/openstack/cloud.hpp"

namespace poolshift::cli::openstack {

bool is_uuid(std::string_view text);

/// Cinder's own filter of pools by type fails on thin ones. A spec that compares numbers passes
/// here, and is left to its scheduler at each volume's turn.
bool may_have(const Backend& backend, const CinderType& type);

/// Of a volume that Cinder or Glance keeps for itself, which a whole type's retype passes over.
std::optional<Problem> not_a_users(const Volume& volume);
/// Of a volume that can have no other type now.
std::optional<Problem> obstacle(const Volume& volume,
                                const std::map<std::string, Backend>& backends);
/// Of a change between these types, to a back end in that availability zone.
std::optional<Problem> obstacle(const Volume& volume, const CinderType& from, const CinderType& to,
                                const std::string& zone);

}  // namespace poolshift::cli::openstack
