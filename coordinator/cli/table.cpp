#include "coordinator/cli/table.hpp"

#include <algorithm>

#include "poolshift/support/text.hpp"

namespace poolshift::cli {
namespace {

std::size_t characters(const std::string& text) {
    return std::size_t(
        std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xc0U) != 0x80; }));
}

}  // namespace

std::string table(const std::vector<Row>& rows, std::size_t indent) {
    std::vector<std::size_t> widths;
    for (const auto& row : rows) {
        widths.resize(std::max(widths.size(), row.size()));
        // A row's last cell may run on without widening its column.
        for (std::size_t column = 0; column + 1 < row.size(); ++column)
            widths[column] = std::max(widths[column], characters(printable(row[column])));
    }
    std::string text;
    for (const auto& row : rows) {
        std::string line(indent, ' ');
        for (std::size_t column = 0; column < row.size(); ++column) {
            const auto cell = printable(row[column]);
            line +=
                cell +
                std::string(std::max(widths[column], characters(cell)) - characters(cell) + 2, ' ');
        }
        text += line.erase(line.find_last_not_of(' ') + 1) + "\n";
    }
    return text;
}

void RowsByRemedy::add(Row row, const std::string& remedy) {
    const auto [place, is_new] = places_.emplace(remedy, groups_.size());
    if (is_new) groups_.emplace_back().first = remedy;
    groups_[place->second].second.push_back(std::move(row));
}

std::vector<Row> RowsByRemedy::rows() const {
    std::vector<Row> all;
    for (const auto& [remedy, rows] : groups_) {
        all.insert(all.end(), rows.begin(), rows.end());
        if (!remedy.empty()) all.emplace_back(rows.back().size()).back() = remedy;
    }
    return all;
}

}  // namespace poolshift::cli
