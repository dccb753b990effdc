#include "coordinator/cli/input/csv.hpp"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>

#include "poolshift/support/text.hpp"

namespace poolshift::cli {
namespace {

/// Guesses the separator from the first lines. With a wrong one, the quotes would be misread.
char separator_of(std::string_view text) {
    auto first = lines_of(text);
    std::erase_if(first, [](auto line) { return line.starts_with('#'); });
    first.resize(std::min<std::size_t>(first.size(), 4));
    return std::ranges::max(std::string_view(",;\t"), {}, [&](char one) {
        return std::ranges::count_if(
            first, [&](auto line) { return line.find(one) != std::string_view::npos; });
    });
}

}  // namespace

std::vector<CsvLine> split_csv(std::string_view text) {
    const char separator = separator_of(text);
    std::vector<CsvLine> lines{{1, {""}}};
    std::size_t number = 1;
    bool at_start = true;
    for (std::size_t at = 0; at < text.size(); ++at) {
        const char letter = text[at];
        auto& line = lines.back();
        auto& cell = line.cells.back();
        if (text.substr(at, 2) == "\r\n") continue;
        const bool ends_line = letter == '\n' || letter == '\r';
        if (ends_line) ++number;
        line.hashed = line.hashed || (at_start && letter == '#');
        at_start = at_start && (letter == ' ' || letter == '\t') && letter != separator;
        if (ends_line && (!line.open_quote || line.hashed)) {
            lines.push_back({number, {""}});
            at_start = true;
        } else if (line.open_quote && text.substr(at, 2) == "\"\"") {
            cell += text[++at];
        } else if (letter == '"' && (line.open_quote || trim(cell).empty())) {
            line.open_quote = !line.open_quote;
        } else if (!line.open_quote && letter == separator) {
            line.cells.emplace_back();
        } else {
            cell += letter;
        }
    }
    for (auto& line : lines) {
        for (auto& cell : line.cells) cell = std::string(trim(cell));
    }
    std::erase_if(lines, [](const CsvLine& line) {
        return (std::ranges::all_of(line.cells, &std::string::empty) && !line.open_quote) ||
               (line.number == 1 && line.cells[0].starts_with("sep="));
    });
    return lines;
}

std::string csv_line(const std::vector<std::string>& cells) {
    std::vector<std::string> written;
    for (const auto& cell : cells) {
        auto text = printable(cell);
        if (trim(text).find_first_of("=+-@") == 0) text.insert(0, "'");
        // Some spreadsheets split at semicolons too.
        const bool quoted = text.find_first_of("\",;") != std::string::npos;
        written.push_back(quoted ? '"' + boost::replace_all_copy(text, "\"", "\"\"") + '"' : text);
    }
    return join(written, ",") + "\r\n";
}

}  // namespace poolshift::cli
