#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>
#include <tuple>

/// Lists the members that a struct stores and sends. Their names are the JSON keys, so a change
/// to one of these lists is a change of format.
#define POOLSHIFT_FIELDS(...)                                     \
    static constexpr std::string_view field_names = #__VA_ARGS__; \
    auto fields() { return std::tie(__VA_ARGS__); }               \
    auto fields() const { return std::tie(__VA_ARGS__); }

namespace poolshift {

template <class T>
concept Record = requires { T::field_names; };

template <Record T>
bool operator==(const T& left, const T& right) {
    return left.fields() == right.fields();
}

/// An enum has names if `names(Enum)` returns them, in the order of its values.
template <class Enum>
concept NamedEnum = requires(Enum value) { names(value); };

template <class... Text>
constexpr auto name_list(Text... text) {
    return std::array<std::string_view, sizeof...(text)>{text...};
}

template <NamedEnum Enum>
constexpr std::string_view name_of(Enum value) {
    return names(value).at(static_cast<std::size_t>(value));
}

template <NamedEnum Enum>
constexpr std::optional<Enum> enum_named(std::string_view name) {
    const auto all = names(Enum{});
    for (std::size_t index = 0; index < all.size(); ++index) {
        if (all[index] == name) return static_cast<Enum>(index);
    }
    return std::nullopt;
}

}  // namespace poolshift
