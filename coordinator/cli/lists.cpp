#include "coordinator/cli/lists.hpp"

#include <fmt/core.h>
#include <iconv.h>

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>
#include <span>

#include "poolshift/model/error.hpp"
#include "poolshift/model/handle.hpp"
#include "poolshift/model/text.hpp"

namespace poolshift::cli {
namespace {

[[noreturn]] void refuse(const std::string& why) {
    throw Error(
        code::bad_request, "the list " + why,
        "Give one POOL/IMAGE a line, CSV with an `image` column, or `rbd ls --format json`.");
}

/// PowerShell's `>` and a spreadsheet's "Unicode text" write UTF-16.
std::string as_utf8(std::string_view bytes) {
    if (!bytes.starts_with("\xff\xfe") && !bytes.starts_with("\xfe\xff"))
        return std::string(without_bom(bytes));
    const Handle<iconv_t, iconv_close> converter(iconv_open("UTF-8", "UTF-16"));
    std::string from(bytes);
    std::string text(2 * bytes.size(), '\0');
    char* in = from.data();
    char* out = text.data();
    auto in_left = from.size();
    auto out_left = text.size();
    if (iconv(converter.get(), &in, &in_left, &out, &out_left) != 0) refuse("is not valid UTF-16");
    text.resize(text.size() - out_left);
    return text;
}

std::vector<Listed> from_json(const std::string& text) {
    const auto shallow = [](int depth, auto /*event*/, auto& /*value*/) {
        if (depth > 3) refuse("is nested deeper than `rbd ls` nests");
        return true;
    };
    const auto items = nlohmann::json::parse(text, shallow, false);
    if (!items.is_array()) refuse("begins like JSON, and is no JSON array");
    std::vector<Listed> listed;
    std::size_t number = 0;
    for (const auto& item : items) {
        const auto place = fmt::format("item {}", ++number);
        if (item.contains("snapshot")) continue;
        const auto& name = item.contains("image") ? item.at("image") : item;
        if (!name.is_string()) refuse("has no image's name in " + place);
        listed.push_back({name.get<std::string>(), place});
    }
    return listed;
}

struct Line {
    std::size_t number = 0;
    std::vector<std::string> cells{};
};

/// RFC 4180: a quoted cell may hold the separator, line ends and doubled quotes.
std::vector<Line> split(std::string_view text, char separator) {
    std::vector<Line> lines{{1, {""}}};
    std::size_t number = 1;
    bool quoted = false;
    for (std::size_t at = 0; at < text.size(); ++at) {
        const char letter = text[at];
        auto& cell = lines.back().cells.back();
        if (text.substr(at, 2) == "\r\n") continue;
        const bool ends_line = letter == '\n' || letter == '\r';
        if (ends_line) ++number;
        if (quoted && text.substr(at, 2) == "\"\"") {
            cell += text[++at];
        } else if (letter == '"' && (quoted || trim(cell).empty())) {
            quoted = !quoted;
        } else if (!quoted && ends_line) {
            lines.push_back({number, {""}});
        } else if (!quoted && letter == separator) {
            lines.back().cells.emplace_back();
        } else {
            cell += letter;
        }
    }
    if (quoted)
        refuse(fmt::format("has a quote in line {} that is never closed", lines.back().number));
    for (auto& line : lines) {
        for (auto& cell : line.cells) cell = std::string(trim(cell));
    }
    std::erase_if(lines, [](const Line& line) {
        return std::ranges::all_of(line.cells, &std::string::empty) ||
               line.cells[0].starts_with('#') || line.cells[0].starts_with("sep=");
    });
    return lines;
}

std::optional<std::size_t> column(const Line& header,
                                  std::initializer_list<std::string_view> names) {
    for (const auto name : names) {
        for (std::size_t index = 0; index < header.cells.size(); ++index) {
            if (lower_case(header.cells[index]) == name) return index;
        }
    }
    return std::nullopt;
}

std::optional<std::vector<Listed>> from_csv(std::string_view text, char separator) {
    auto lines = split(text, separator);
    const auto image_in = [](const Line& line) {
        return column(line, {"image", "source", "volume", "id", "name"});
    };
    // A sheet may have a title above its header.
    const auto header = std::ranges::find_if(lines, [](const Line& line) {
        return std::ranges::count_if(line.cells, std::not_fn(&std::string::empty)) > 1 ||
               line.cells[0].find('/') != std::string::npos;
    });
    if (header != lines.end() && image_in(*header)) lines.erase(lines.begin(), header);
    const auto image = lines.empty() ? std::nullopt : image_in(lines[0]);
    if (!image) return std::nullopt;
    const auto pool = column(lines[0], {"pool"});
    const auto space = column(lines[0], {"namespace"});
    std::vector<Listed> listed;
    for (const auto& line : std::span(lines).subspan(1)) {
        const auto cell = [&](std::optional<std::size_t> index) {
            return index && *index < line.cells.size() ? line.cells[*index] : "";
        };
        if (cell(image).empty()) refuse(fmt::format("has no image in line {}", line.number));
        std::vector parts{cell(pool), cell(space), cell(image)};
        std::erase(parts, "");
        listed.push_back(
            {cell(image).find('/') == std::string::npos ? join(parts, "/") : cell(image),
             fmt::format("line {}", line.number)});
    }
    return listed;
}

}  // namespace

std::vector<Listed> parse_list(std::string_view bytes) {
    const auto text = as_utf8(bytes);
    if (text.find('\0') != std::string::npos) refuse("is not text; save it as CSV");
    if (trim(text).starts_with('[') || trim(text).starts_with('{')) return from_json(text);
    // Whichever its first lines have most of; a wrong one would misread their quotes.
    auto first = lines_of(text);
    std::erase_if(first, [](auto line) { return line.starts_with('#'); });
    first.resize(std::min<std::size_t>(first.size(), 4));
    const char separator = std::ranges::max(std::string_view(",;\t"), {}, [&](char one) {
        return std::ranges::count_if(
            first, [&](auto line) { return line.find(one) != std::string_view::npos; });
    });
    if (auto listed = from_csv(text, separator)) return std::move(*listed);
    std::vector<Listed> listed;
    for (auto& line : split(text, separator)) {
        std::erase(line.cells, "");
        if (line.cells.size() > 1)
            refuse(fmt::format("has several cells in line {}, and no header with `image`",
                               line.number));
        listed.push_back({line.cells[0], fmt::format("line {}", line.number)});
    }
    return listed;
}

}  // namespace poolshift::cli
