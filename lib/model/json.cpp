#include "poolshift/model/json.hpp"

#include <fmt/core.h>

#include "poolshift/model/text.hpp"

namespace poolshift {
namespace json {
namespace {

constexpr auto level_key = "level";

/// Checked before parsing, so that no later walk over the document can exhaust the stack.
bool too_deep(std::string_view text) {
    std::size_t depth = 0;
    bool in_string = false;
    for (std::size_t index = 0; index < text.size(); ++index) {
        const char letter = text[index];
        if (letter == '"') in_string = !in_string;
        if (in_string) {
            if (letter == '\\') ++index;
        } else if (letter == '[' || letter == '{') {
            if (++depth > max_json_depth) return true;
        } else if ((letter == ']' || letter == '}') && depth > 0) {
            --depth;
        }
    }
    return false;
}

}  // namespace

void Place::refuse(std::string_view why) const {
    throw Error(reading == Reading::request ? code::bad_request : code::bad_record,
                key.empty() ? fmt::format("the JSON {}", printable(why))
                            : fmt::format("the field '{}' {}", printable(key), printable(why)));
}

void Place::expect(bool holds, std::string_view what) const {
    if (!holds) refuse(fmt::format("must be {}", what));
}

std::vector<std::string> split_field_names(std::string_view names) {
    std::vector<std::string> keys;
    while (!names.empty()) {
        const auto end = std::min(names.find(','), names.size());
        keys.emplace_back(trim(names.substr(0, end)));
        names.remove_prefix(std::min(end + 1, names.size()));
    }
    return keys;
}

void refuse_unknown_keys(const Value& object, const std::vector<std::string>& known, Place place) {
    for (auto item = object.begin(); item != object.end(); ++item) {
        if (std::ranges::find(known, item.key()) == known.end()) {
            Place{place.reading, item.key()}.refuse("is unknown; there are: " + join(known));
        }
    }
}

Value parse_document(std::string_view text, Reading reading) {
    const Place whole{reading, {}};
    if (too_deep(text)) whole.refuse(fmt::format("is nested deeper than {}", max_json_depth));
    Value document;
    try {
        document = Value::parse(text);
    } catch (const Value::exception& error) {
        whole.refuse(fmt::format("cannot be read: {:.200}", printable(error.what())));
    }
    whole.expect(document.is_object(), "an object");

    const Place place{reading, level_key};
    const auto found = document.find(level_key);
    if (found == document.end()) {
        if (reading == Reading::exact) place.refuse("is missing");
        return document;
    }
    int level = 0;
    read(*found, level, place);
    if (level < oldest_format_level || level > format_level) {
        throw Error(code::unsupported_level,
                    fmt::format("format level {} is outside the levels {} to {} of poolshift {}",
                                level, oldest_format_level, format_level, version()),
                    "Run a version of poolshift that supports that level.");
    }
    document.erase(found);
    return document;
}

std::string dump_document(Value object) {
    object[level_key] = format_level;
    return object.dump(-1, ' ', false, Value::error_handler_t::replace);
}

}  // namespace json

std::string_view version() { return POOLSHIFT_VERSION; }

std::string pretty_json(std::string_view text) { return json::Value::parse(text).dump(2); }

}  // namespace poolshift
