#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace poolshift::cli {

struct CsvLine {
    std::size_t number = 0;
    /// The cells are trimmed, and there is at least one.
    std::vector<std::string> cells{};
    /// The line begins with an unquoted `#`. Such a line ends at its newline, even within quotes.
    bool hashed = false;
    bool open_quote = false;
};

/// Reads RFC 4180, with whichever of comma, semicolon and tab the first lines have. Blank lines are
/// left out.
std::vector<CsvLine> split_csv(std::string_view text);
/// Joins with commas. A cell that a spreadsheet would take for a formula gets a leading apostrophe.
std::string csv_line(const std::vector<std::string>& cells);

}  // namespace poolshift::cli
