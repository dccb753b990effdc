#pragma once

#include <map>
#include <optional>
#include <string>

namespace poolshift::cli {

/// Returns the name in `CLUSTER::`, or nothing if the text is not of that form.
std::optional<std::string> whole_cluster(std::string_view text);
/// Adds `POOL=POOL`. Throws if the first pool has another destination already.
void add_mapping(std::map<std::string, std::string>& pools, std::string_view text);

}  // namespace poolshift::cli
