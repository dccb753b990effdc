#pragma once

// This header only declares the JSON functions, because json.hpp is slow to compile. Each library
// instantiates its types once, in a source file that includes "poolshift/model/json.hpp".
//
// What members store or send to each other has a "kind", and is read exactly. The API's documents
// have no kind: a later release may add fields to them, which an earlier release ignores.

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "poolshift/model/levels.hpp"

namespace poolshift {

inline constexpr std::size_t max_json_depth = 32;

enum class Reading {
    /// poolshift wrote the document. If it has a kind, it has a level, every field and no others.
    exact,
    /// A user wrote the document. The level and any field may be absent. Unknown keys are refused.
    request,
    /// A document without a kind is read this way instead of `exact`.
    reply,
};

/// Returns the value's fields and "level" as one line of JSON.
template <class Value>
std::string encode(const Value& value);

template <class Value>
Value decode(std::string_view text, Reading reading = Reading::exact);

/// Returns the document at the level that the fleet writes now. A document that this level cannot
/// hold, such as a newer cutover in the middle of a downgrade, keeps its own level.
std::string relevel(std::string_view text);

/// Returns the JSON object with `warnings` added to its "warnings".
std::string with_warnings(std::string_view text, const std::vector<std::string>& warnings);

/// Returns the JSON indented.
std::string pretty_json(std::string_view text);

}  // namespace poolshift
