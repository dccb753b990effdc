#pragma once

#include <string>
#include <vector>

namespace poolshift::cli {

using Row = std::vector<std::string>;

/// Aligns the columns, and escapes control characters in the cells.
std::string table(const std::vector<Row>& rows, std::size_t indent = 0);

}  // namespace poolshift::cli
