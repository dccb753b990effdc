#pragma once

// These functions change which snapshot a clone descends from, by the class methods that librbd's
// own migration uses. docs/stacks.md lists the releases that they were checked against.

#include "lib/ceph/rados.hpp"

namespace poolshift::ceph {

// storage/parents.hpp describes them.
bool change_parent(const Cluster& cluster, const ImageRef& clone, const Parent& from,
                   const Parent& to);
void disown(const Cluster& cluster, const Parent& snapshot, const ImageRef& clone);
void note_twin(const Cluster& cluster, const Parent& snapshot, const Parent& twin);
std::optional<Parent> twin_of(const Cluster& cluster, const Parent& snapshot,
                              const std::string& other);

}  // namespace poolshift::ceph
