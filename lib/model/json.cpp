#include "poolshift/model/json.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "poolshift/support/text.hpp"

namespace poolshift {
namespace json {
namespace {

constexpr auto level_key = "level";
constexpr auto kind_key = "kind";

bool is_within(const Value& value, std::size_t depth) {
    if (!value.is_structured() || value.empty()) return true;
    return depth > 0 && std::all_of(value.begin(), value.end(), [&](const Value& inner) {
               return is_within(inner, depth - 1);
           });
}

Value parse_object(std::string_view text, Reading reading) {
    const Place whole{reading, {}};
    Value document;
    try {
        document = Value::parse(text);
    } catch (const Value::exception& error) {
        // The rest of the message quotes the input, which may hold a secret key.
        const std::string_view why = error.what();
        whole.refuse(
            fmt::format("cannot be read: {:.200}", why.substr(0, why.find("; last read"))));
    }
    // The parser and the destructor do not recurse, but any later walk over the document does.
    if (!is_within(document, max_json_depth))
        whole.refuse(fmt::format("is nested deeper than {}", max_json_depth));
    whole.expect(document.is_object(), "an object");
    return document;
}

/// A conversion between levels can fail, since it runs before the fields are checked.
[[noreturn]] void refuse_damaged(const Value::exception& error) {
    Place{Reading::exact, {}}.refuse(fmt::format("is damaged: {}", error.what()));
}

void open_envelope(Value& document, Reading reading, std::string_view kind) {
    const Place place{reading, level_key};
    int level = supported_levels().oldest;
    if (const auto found = document.find(level_key); found != document.end()) {
        read(*found, level, place);
        document.erase(found);
    } else if (reading == Reading::exact) {
        place.refuse("is missing");
    }
    // The API only grows, and what any earlier release stored is migrated.
    const LevelRange range{1, supported_levels().newest};
    if (reading != Reading::reply)
        require_level({level, level, level}, range, fmt::format("poolshift {}", version()));
    if (kind.empty()) return;
    Place{reading, kind_key}.expect(document[kind_key] == kind, fmt::format("'{}'", kind));
    document.erase(kind_key);
    from_level(level, kind, document);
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

void refuse_unknown_keys(const Value& object, const std::vector<std::string>& known, Place place) {
    if (place.reading == Reading::reply) return;
    for (auto item = object.begin(); item != object.end(); ++item) {
        if (item.key() == extra_key && place.reading == Reading::exact) continue;
        if (std::ranges::find(known, item.key()) == known.end())
            Place{place.reading, item.key()}.refuse("is unknown; there are: " + join(known));
    }
}

Value parse_document(std::string_view text, Reading reading, std::string_view kind) try {
    auto document = parse_object(text, reading);
    open_envelope(document, reading, kind);
    return document;
} catch (const Value::exception& error) {
    refuse_damaged(error);
}

std::string dump_document(Value object, std::string_view kind) {
    const auto fleet = fleet_level();
    const int level = kind.empty() ? fleet.level : to_level(fleet.writing, kind, object);
    if (!kind.empty()) object[kind_key] = kind;
    object[level_key] = level;
    return object.dump(-1, ' ', false, Value::error_handler_t::replace);
}

}  // namespace json

std::string relevel(std::string_view text) try {
    auto document = json::parse_object(text, Reading::exact);
    const auto stated = document.find(json::kind_key);
    json::Place{Reading::exact, json::kind_key}.expect(
        stated != document.end() && stated->is_string() && !stated->empty(), "a string");
    const std::string kind = *stated;
    json::open_envelope(document, Reading::exact, kind);
    return json::dump_document(std::move(document), kind);
} catch (const json::Value::exception& error) {
    json::refuse_damaged(error);
}

std::string with_warnings(std::string_view text, const std::vector<std::string>& warnings) {
    if (warnings.empty()) return std::string(text);
    auto document = json::Value::parse(text);
    for (const auto& warning : warnings) document["warnings"].push_back(printable(warning));
    return document.dump();
}

std::string pretty_json(std::string_view text) { return json::Value::parse(text).dump(2); }

}  // namespace poolshift
