#pragma once

#include <boost/describe/class.hpp>
#include <boost/describe/enum.hpp>
#include <boost/describe/enumerators.hpp>
#include <boost/describe/operators.hpp>
#include <optional>
#include <string>
#include <vector>

/// Follows a struct that is stored or sent, and lists its members. Their names are the JSON keys,
/// so a change to one of these lists is a change of format. The binding does not compile unless
/// every member is listed.
#define POOLSHIFT_FIELDS(Type, ...)                             \
    BOOST_DESCRIBE_STRUCT(Type, (), (__VA_ARGS__))              \
    inline void every_member_is_listed(const Type& described) { \
        [[maybe_unused]] const auto& [__VA_ARGS__] = described; \
    }

namespace poolshift {

using boost::describe::operators::operator==;
using boost::describe::operators::operator!=;

template <class T>
concept Record = boost::describe::has_describe_members<T>::value;

/// A record that only groups members of another, among whose keys its own are stored.
template <class T>
concept Group = T::is_group;

/// A record's member of this name holds optional fields that need no new level. A reader passes
/// over those that it does not know, and drops them, so no decision may rest on one.
inline constexpr std::string_view extra_key = "extra";

/// Calls `visit` with the name and the value of each member, and of those in its groups.
template <class T, class Visit>
void for_each_field(T& record, const Visit& visit) {
    using Members =
        boost::describe::describe_members<std::remove_const_t<T>, boost::describe::mod_public>;
    boost::mp11::mp_for_each<Members>([&](auto member) {
        auto& field = record.*member.pointer;
        if constexpr (Group<std::remove_cvref_t<decltype(field)>>) {
            for_each_field(field, visit);
        } else {
            visit(member.name, field);
        }
    });
}

/// An enum that is stored, sent or logged is defined with BOOST_DEFINE_ENUM_CLASS.
template <class Enum>
concept NamedEnum = boost::describe::has_describe_enumerators<Enum>::value;

/// Returns the enumerators' names in order, with dashes for underscores. A last underscore only
/// avoids a keyword, and is dropped.
template <NamedEnum Enum>
const std::vector<std::string>& names() {
    static const auto all = [] {
        std::vector<std::string> made;
        boost::mp11::mp_for_each<boost::describe::describe_enumerators<Enum>>([&](auto value) {
            auto& name = made.emplace_back(value.name);
            if (name.ends_with('_')) name.pop_back();
            for (char& letter : name) letter = letter == '_' ? '-' : letter;
        });
        return made;
    }();
    return all;
}

template <NamedEnum Enum>
std::string_view name_of(Enum value) {
    return names<Enum>().at(static_cast<std::size_t>(value));
}

template <NamedEnum Enum>
std::optional<Enum> enum_named(std::string_view name) {
    for (std::size_t index = 0; index < names<Enum>().size(); ++index) {
        if (names<Enum>()[index] == name) return static_cast<Enum>(index);
    }
    return std::nullopt;
}

}  // namespace poolshift
