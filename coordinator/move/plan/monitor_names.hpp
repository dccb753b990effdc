#pragma once

#include "poolshift/model/attachment.hpp"

namespace poolshift {

/// With one cluster configured, a disk whose monitors are host names is taken to be in it. A
/// running guest's watch bears that out. For a stopped one, this asks the resolver.
///
/// Throws `unknown-cluster` if its names lead elsewhere. Returns a warning if they lead nowhere.
std::optional<std::string> check_monitor_names(const std::vector<Attachment>& attachments,
                                               const std::vector<Monitor>& known);

}  // namespace poolshift
