#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace poolshift::cli {

struct CsvLine {
    std::size_t number = 0;
    /// Trimmed, and never none.
    std::vector<std::string> cells{};
    /// It begins with `#`, outside quotes. Such a line ends at its line end whatever it quotes.
    bool hashed = false;
    bool open_quote = false;
};

/// RFC 4180, with whichever of comma, semicolon and tab its first lines have. Blank lines are left
/// out.
std::vector<CsvLine> split_csv(std::string_view text);
/// With commas. A cell that a spreadsheet would take for a formula gets an apostrophe in front.
std::string csv_line(const std::vector<std::string>& cells);

}  // namespace poolshift::cli
