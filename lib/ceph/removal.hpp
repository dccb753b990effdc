#pragma once

// These functions take an image out of its pool, for ImageWriter's remove, trash and purge.

#include "lib/ceph/open_image.hpp"

namespace poolshift::ceph {

void remove_image(const Pool& pool, const std::string& name);
void trash_image(const Pool& pool, const std::string& id, const std::string& name,
                 Millis deferment);
void lock_retired(const Pool& pool, const std::string& id);
void restore_image(const Pool& pool, const std::string& id, const std::string& name);
void purge_image(const Pool& pool, const std::string& id, Deferment deferment);

}  // namespace poolshift::ceph
