#pragma once

#include "poolshift/model/attachment.hpp"

namespace poolshift {

/// With one cluster configured, a disk whose monitors are host names is taken to be in that
/// cluster. A running guest's watch confirms that. For a stopped guest, this resolves the names.
/// Throws `unknown-cluster` if they lead elsewhere. Returns a warning if they do not resolve.
std::optional<std::string> check_monitor_names(const std::vector<Attachment>& attachments,
                                               const std::vector<Monitor>& known);

}  // namespace poolshift
