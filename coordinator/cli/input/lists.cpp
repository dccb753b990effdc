#include "coordinator/cli/input/lists.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>
#include <set>

#include "coordinator/cli/input/csv.hpp"
#include "poolshift/support/encoding.hpp"
#include "poolshift/support/error.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift::cli {
namespace {

using Names = std::initializer_list<std::string_view>;
/// Returns the value in the first of these columns that a row or an item has, or an empty string.
using Cell = std::function<std::string(Names)>;

constexpr std::ptrdiff_t most_cells = 500'000;
constexpr std::size_t most_columns = 100;
const Names image_columns{"image", "source", "volume", "id", "name"};

[[noreturn]] void refuse(const std::string& why, std::string remedy = {}) {
    if (remedy.empty())
        remedy =
            "Give one POOL/IMAGE a line, CSV with an `image` column, or `rbd ls --format json`.";
    throw Error(code::bad_request, "the list " + why, std::move(remedy));
}

Listed compose(const std::string& image, const Cell& cell, const std::string& place,
               const std::optional<PoolSpec>& default_pool) {
    const auto cluster = cell({"cluster"});
    const auto name = cell({"pool", "pool_name"});
    const auto space = cell({"namespace", "pool_namespace"});
    if (cluster.empty() && name.empty() && space.empty()) return {image, place};
    const bool bare = image.find('/') == std::string::npos;
    if (bare && name.empty() && !default_pool)
        refuse("has no pool in " + place, "Give it with --pool.");
    auto own = bare ? ImageSpec{default_pool.value_or(PoolSpec{}), image} : ImageSpec::parse(image);
    auto pool = own.pool;
    if (!name.empty()) {
        pool = PoolSpec::parse(name);
        if (name.find("::") == std::string::npos) pool.cluster = own.pool.cluster;
        if (pool.space.empty() && pool.name == own.pool.name) pool.space = own.pool.space;
    }
    if (!cluster.empty()) pool.cluster = cluster;
    if (!space.empty()) pool.space = space;
    if (image.find("::") == std::string::npos) own.pool.cluster = pool.cluster;
    if (!bare && own.pool != pool) {
        refuse(fmt::format("names two pools in {}: {} and {}", place, to_string(own.pool),
                           to_string(pool)),
               "Leave out one of them.");
    }
    return {to_string(ImageSpec{pool, own.name}), place};
}

nlohmann::json parse_json(const std::string& text) {
    using Event = nlohmann::json::parse_event_t;
    std::set<std::string> keys;
    const auto check = [&](int depth, Event event, nlohmann::json& value) {
        if (depth > 3) refuse("is nested deeper than `rbd ls` nests");
        if (depth == 1) keys.clear();
        if (depth == 2 && event == Event::key && !keys.insert(lower_case(value)).second)
            refuse(fmt::format("has an item with two of {:.100}", value.dump()));
        return true;
    };
    return nlohmann::json::parse(text, check, false);
}

List from_json(const std::string& text, const std::optional<PoolSpec>& default_pool) {
    const auto items = parse_json(text);
    if (!items.is_array()) refuse("begins like JSON, and is no JSON array");
    List list;
    std::size_t number = 0;
    for (const auto& item : items) {
        const auto place = fmt::format("item {}", ++number);
        const Cell cell = [&](Names names) -> std::string {
            for (auto field = item.begin(); item.is_object() && field != item.end(); ++field) {
                if (std::ranges::count(names, lower_case(field.key())) == 0 || field->is_null())
                    continue;
                if (!field->is_string())
                    refuse(fmt::format("has a {} that is no string in {}", field.key(), place));
                return *field;
            }
            return "";
        };
        // `rbd ls -l` lists each snapshot after its image.
        if (!cell({"snapshot"}).empty()) continue;
        const auto image = item.is_string() ? item.get<std::string>() : cell({"image"});
        if (image.empty()) refuse("has no image's name in " + place);
        list.images.push_back(compose(image, cell, place, default_pool));
    }
    return list;
}

std::optional<std::size_t> column(const CsvLine& header, Names names) {
    for (const auto name : names) {
        const auto found = std::ranges::find(header.cells, name, lower_case);
        if (found == header.cells.end()) continue;
        if (std::ranges::count(header.cells, name, lower_case) > 1)
            refuse(fmt::format("has two columns called `{}` in line {}", name, header.number));
        return std::size_t(found - header.cells.begin());
    }
    return std::nullopt;
}

std::size_t filled_cells(const CsvLine& line) {
    const auto last =
        std::find_if_not(line.cells.rbegin(), line.cells.rend(), std::mem_fn(&std::string::empty));
    return std::size_t(line.cells.rend() - last);
}

/// A sheet may have a title above its header, and a column called `#`.
std::optional<std::size_t> find_header(const std::vector<CsvLine>& lines) {
    std::optional<std::size_t> first;
    for (std::size_t index = 0; index < lines.size(); ++index) {
        const auto& line = lines[index];
        if (line.hashed && (line.cells[0] != "#" || !column(line, image_columns))) continue;
        first = first.value_or(index);
        if (filled_cells(line) == 1 && line.cells[0].find('/') == std::string::npos) continue;
        if (column(line, image_columns)) return index;
        break;
    }
    return first && column(lines[*first], image_columns) ? first : std::nullopt;
}

/// Below a header, `#4711,a` is a row whose first cell is a ticket's number.
bool is_comment(const CsvLine& line, const CsvLine& header, std::size_t image) {
    if (!line.hashed) return false;
    const auto& first = line.cells[0];
    const bool like_comment = first.size() > 1 && (first[1] == ' ' || first[1] == '#');
    const bool like_row = line.cells.size() > image && filled_cells(line) <= header.cells.size() &&
                          !line.cells[image].empty() && !line.open_quote;
    if (image == 0 || (!like_row && (like_comment || line.cells.size() == 1))) return true;
    // A `#` before a pool's name may be a row that was commented out.
    if (like_row && !like_comment && column(header, {"pool", "pool_name"}) != 0U) return false;
    refuse(fmt::format("has a line {} that could be a comment or a row", line.number),
           "Delete the line, or put its first cell in quotes.");
}

List from_csv(const std::vector<CsvLine>& lines, std::size_t top,
              const std::optional<PoolSpec>& default_pool) {
    const auto& header = lines[top];
    if (header.cells.size() > most_columns) refuse("has more than 100 columns");
    const auto image = column(header, image_columns).value();
    List list;
    for (auto line = lines.begin() + std::ptrdiff_t(top) + 1; line != lines.end(); ++line) {
        if (is_comment(*line, header, image)) continue;
        const auto place = fmt::format("line {}", line->number);
        const Cell cell = [&](Names names) {
            const auto index = column(header, names);
            return index && *index < line->cells.size() ? line->cells[*index] : "";
        };
        if (filled_cells(*line) > header.cells.size())
            refuse(fmt::format("has more cells in {} than in its header", place),
                   "Put a cell that holds the separator in quotes.");
        if (cell(image_columns).empty()) refuse("has no image in " + place);
        list.images.push_back(compose(cell(image_columns), cell, place, default_pool));
    }
    if (default_pool && filled_cells(header) == 1) {
        list.doubt =
            fmt::format("line {} of the list, `{}`, is taken for a header and not for an image",
                        header.number, header.cells[0]);
    }
    return list;
}

List from_text(const std::string& text, const std::optional<PoolSpec>& default_pool) {
    if (text.find('\0') != std::string::npos) refuse("is not text; save it as CSV");
    const auto ends_cell = [](char letter) {
        return std::string_view("\r\n,;\t").find(letter) != std::string_view::npos;
    };
    if (std::ranges::count_if(text, ends_cell) > most_cells)
        refuse("has more than 500,000 lines and cells", "A batch takes 10,000 images.");
    if (trim(text).starts_with('[') || trim(text).starts_with('{'))
        return from_json(text, default_pool);
    auto lines = split_csv(text);
    if (!lines.empty() && lines.back().open_quote && !lines.back().hashed)
        refuse(fmt::format("has a quote in line {} that is never closed", lines.back().number));
    if (const auto header = find_header(lines)) return from_csv(lines, *header, default_pool);
    List list;
    for (auto& line : lines) {
        if (line.hashed) continue;
        std::erase(line.cells, "");
        if (line.cells.size() > 1)
            refuse(fmt::format("has several cells in line {}, and no header with `image`",
                               line.number));
        list.images.push_back({line.cells[0], fmt::format("line {}", line.number)});
    }
    return list;
}

}  // namespace

List parse_list(std::string_view bytes, const std::optional<PoolSpec>& default_pool) {
    auto list = from_text(decode_text(bytes), default_pool);
    for (const auto& [text, place] : list.images) {
        if (text.find(undecodable) != std::string::npos)
            refuse("is not UTF-8 or UTF-16 in " + place, "Save it as UTF-8.");
    }
    return list;
}

}  // namespace poolshift::cli
