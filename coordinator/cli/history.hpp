#pragma once

#include "coordinator/cli/session.hpp"
#include "poolshift/model/image.hpp"

namespace poolshift::cli {

/// Returns the id of the last complete move to or from this name. Throws if there is none.
std::string last_move_of(Session& session, const ImageSpec& image);

}  // namespace poolshift::cli
