#pragma once

#include <string>
#include <vector>

namespace poolshift::cli {

using Row = std::vector<std::string>;

/// Aligned columns. Control characters in the cells are escaped.
std::string table(const std::vector<Row>& rows, std::size_t indent = 0);

}  // namespace poolshift::cli
