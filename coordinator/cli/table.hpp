#pragma once

#include <map>
#include <string>
#include <vector>

namespace poolshift::cli {

using Row = std::vector<std::string>;

/// Aligns the columns, and escapes control characters in the cells.
std::string table(const std::vector<Row>& rows, std::size_t indent = 0);

/// Groups the rows that share a remedy, and puts that once below their last cells.
class RowsByRemedy {
public:
    void add(Row row, const std::string& remedy);
    std::vector<Row> rows() const;

private:
    std::map<std::string, std::size_t> places_;
    std::vector<std::pair<std::string, std::vector<Row>>> groups_;
};

}  // namespace poolshift::cli
