#pragma once

// JSON for every record and message. Only declared here: json.hpp is slow to compile, so each
// library instantiates its types once, in a source file that includes "poolshift/model/json.hpp".

#include <cstddef>
#include <string>
#include <string_view>

namespace poolshift {

/// The format that this program writes, and the oldest that it reads.
inline constexpr int format_level = 1;
inline constexpr int oldest_format_level = 1;
inline constexpr std::size_t max_json_depth = 32;

std::string_view version();

enum class Reading {
    /// Written by poolshift: it has a level and every field, and nothing else.
    exact,
    /// Written by a user: the level and any field may be left out, and unknown fields are refused.
    request,
};

/// The value's fields and "level", on one line.
template <class Value>
std::string encode(const Value& value);

template <class Value>
Value decode(std::string_view text, Reading reading = Reading::exact);

/// The same JSON, indented.
std::string pretty_json(std::string_view text);

}  // namespace poolshift
