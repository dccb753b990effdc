#pragma once

// JSON for every record and message. Only declared here: json.hpp is slow to compile, so each
// library instantiates its types once, in a source file that includes "poolshift/model/json.hpp".
//
// What members store or send to each other has a "kind", and is read exactly. The documents of
// the API have none: a later release may add fields to them, which an earlier one passes over.

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "poolshift/model/levels.hpp"

namespace poolshift {

inline constexpr std::size_t max_json_depth = 32;

enum class Reading {
    /// Written by poolshift. With a kind, it has a level and every field, and nothing else.
    exact,
    /// Written by a user: the level and any field may be left out, and unknown fields are refused.
    request,
    /// What `exact` comes to for a document without a kind.
    reply,
};

/// The value's fields and "level", on one line.
template <class Value>
std::string encode(const Value& value);

template <class Value>
Value decode(std::string_view text, Reading reading = Reading::exact);

/// The same document, at the level that the fleet writes now. One that this level cannot hold,
/// such as a newer cutover in the middle of a downgrade, keeps its own.
std::string relevel(std::string_view text);

/// The same object, with these added to its "warnings".
std::string with_warnings(std::string_view text, const std::vector<std::string>& warnings);

/// The same JSON, indented.
std::string pretty_json(std::string_view text);

}  // namespace poolshift
