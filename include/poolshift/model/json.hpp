#pragma once

// This header defines the templates that codec.hpp declares.

#include <concepts>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "poolshift/model/codec.hpp"
#include "poolshift/model/image.hpp"
#include "poolshift/support/error.hpp"
#include "poolshift/support/fields.hpp"
#include "poolshift/support/time.hpp"

/// Use this for a type that members store or send to each other. A change to such a type needs a
/// new level, unless only its `extra` member changes (fields.hpp).
#define POOLSHIFT_FORMAT(Type, kind)                                   \
    template <>                                                        \
    const std::string_view poolshift::json::Kind<Type>::name = (kind); \
    template std::string poolshift::encode(const Type&);               \
    template Type poolshift::decode(std::string_view, Reading)

#define POOLSHIFT_CODEC(Type) POOLSHIFT_FORMAT(Type, "")

namespace poolshift {
namespace json {

using Value = nlohmann::json;

/// Only the macros above define a name, so no unit can encode a type with another kind.
template <class T>
struct Kind {
    static const std::string_view name;
};

/// Converts a document of that level to the shape that this program's types have.
void from_level(int level, std::string_view kind, Value& document);
/// Converts back, and returns the document's level, which is higher if `level` cannot hold it.
int to_level(int level, std::string_view kind, Value& document);
/// Returns whether the record is of a move that has ended.
bool has_ended(const Value& move);

template <class T>
concept Spec = std::same_as<T, PoolSpec> || std::same_as<T, ImageSpec>;
template <class T>
concept Optional = std::same_as<T, std::optional<typename T::value_type>>;
template <class T>
concept List = std::same_as<T, std::vector<typename T::value_type>>;
template <class T>
concept Table = std::same_as<T, std::map<std::string, typename T::mapped_type>>;

/// Where in a document a value is read, for the error message.
struct Place {
    Reading reading;
    std::string_view key;

    [[noreturn]] void refuse(std::string_view why) const;
    void expect(bool holds, std::string_view what) const;
};

void refuse_unknown_keys(const Value& object, const std::vector<std::string>& known, Place place);
/// Parses an object, and checks and removes its level and kind.
Value parse_document(std::string_view text, Reading reading, std::string_view kind);
std::string dump_document(Value object, std::string_view kind);

template <class T>
Value write(const T& value) {
    if constexpr (Record<T>) {
        Value object = Value::object();
        for_each_field(value, [&](const char* key, const auto& field) {
            Value written = write(field);
            if (key == extra_key ? !written.empty() : !written.is_null())
                object[key] = std::move(written);
        });
        return object;
    } else if constexpr (NamedEnum<T>) {
        return name_of(value);
    } else if constexpr (Spec<T> || std::same_as<T, Time>) {
        return to_string(value);
    } else if constexpr (std::same_as<T, Millis>) {
        return value.count();
    } else if constexpr (Optional<T>) {
        return value ? write(*value) : Value();
    } else if constexpr (List<T>) {
        Value array = Value::array();
        for (const auto& element : value) array.push_back(write(element));
        return array;
    } else if constexpr (Table<T>) {
        Value object = Value::object();
        for (const auto& [key, element] : value) object[key] = write(element);
        return object;
    } else {
        return value;
    }
}

template <class T>
void read(const Value& from, T& value, Place place);

template <Record T>
void read_record(const Value& from, T& value, Place place) {
    place.expect(from.is_object(), "an object");
    static const auto keys = [&] {
        std::vector<std::string> all;
        for_each_field(value,
                       [&](const char* key, const auto& /*field*/) { all.emplace_back(key); });
        return all;
    }();
    refuse_unknown_keys(from, keys, place);
    for_each_field(value, [&]<class Field>(const char* key, Field& field) {
        const Place inner{key == extra_key ? Reading::reply : place.reading, key};
        if (const auto found = from.find(key); found != from.end()) {
            read(*found, field, inner);
        } else if (!Optional<Field> && inner.reading == Reading::exact) {
            inner.refuse("is missing");
        }
    });
}

template <class T>
void read_text(const Value& from, T& value, Place place) {
    place.expect(from.is_string(), "a string");
    const auto& text = from.get_ref<const std::string&>();
    if constexpr (NamedEnum<T>) {
        const auto known = enum_named<T>(text);
        if (!known) place.refuse("has the unknown value '" + text + "'");
        value = *known;
    } else if constexpr (Spec<T>) {
        // A spec that is not set yet is written as nothing.
        const auto parse = place.reading == Reading::request ? T::parse : T::stored;
        value = text.empty() ? T{} : parse(text);
    } else if constexpr (std::same_as<T, Time>) {
        value = parse_time(text);
    } else {
        value = text;
    }
}

template <class T>
void read(const Value& from, T& value, Place place) {
    if constexpr (Record<T>) {
        read_record(from, value, place);
    } else if constexpr (std::same_as<T, Millis>) {
        Millis::rep count = 0;
        read(from, count, place);
        value = Millis(count);
    } else if constexpr (Optional<T>) {
        if (!from.is_null()) read(from, value.emplace(), place);
    } else if constexpr (List<T>) {
        place.expect(from.is_array(), "an array");
        for (const auto& element : from) read(element, value.emplace_back(), place);
    } else if constexpr (Table<T>) {
        place.expect(from.is_object(), "an object");
        for (auto item = from.begin(); item != from.end(); ++item)
            read(*item, value[item.key()], place);
    } else if constexpr (std::same_as<T, bool>) {
        place.expect(from.is_boolean(), "true or false");
        value = from.get<bool>();
    } else if constexpr (std::integral<T>) {
        place.expect(from.is_number_integer(), "a whole number");
        place.expect(from.is_number_unsigned() ? std::in_range<T>(from.get<std::uint64_t>())
                                               : std::in_range<T>(from.get<std::int64_t>()),
                     "a number in range");
        value = from.get<T>();
    } else {
        read_text(from, value, place);
    }
}

}  // namespace json

template <class Value>
std::string encode(const Value& value) {
    return json::dump_document(json::write(value), json::Kind<Value>::name);
}

template <class Value>
Value decode(std::string_view text, Reading reading) {
    Value value;
    if (reading == Reading::exact && json::Kind<Value>::name.empty()) reading = Reading::reply;
    json::read(json::parse_document(text, reading, json::Kind<Value>::name), value, {reading, {}});
    return value;
}

}  // namespace poolshift
