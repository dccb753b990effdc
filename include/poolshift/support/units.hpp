#pragma once

// These functions parse and format sizes, durations and counts for people.

#include <cstdint>

#include "poolshift/support/time.hpp"

namespace poolshift {

inline constexpr std::uint64_t kib = 1024;
inline constexpr std::uint64_t mib = kib * kib;
inline constexpr std::uint64_t gib = kib * mib;
inline constexpr std::uint64_t tib = kib * gib;

/// Parses "500ms", "1.5s", "10m", "2h" or "7d". Refuses "1M", and a bare number other than 0, as
/// ambiguous.
Millis parse_duration(std::string_view text);
/// Parses "4096", "64K", "100MiB/s" or "1.5G" in powers of 1024. Refuses "100Mb" as ambiguous.
std::uint64_t parse_size(std::string_view text);
/// Throws unless `text` is a whole number in that range. `what` names it in the message.
std::size_t parse_count(std::string_view what, std::string_view text, std::size_t least,
                        std::size_t most);

std::string format_duration(Millis duration);
std::string format_size(std::uint64_t bytes);

}  // namespace poolshift
