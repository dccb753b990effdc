#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace poolshift {

/// Where a member listens: http://ADDRESS:PORT. Nothing is authenticated or encrypted, so the
/// address must be on loopback.
struct Url {
    std::string host{};
    std::uint16_t port = 0;

    static Url parse(std::string_view text);
    std::string authority() const;
};

std::string to_string(const Url& url);

/// For one segment of a path, or one value of a query.
std::string percent_encode(std::string_view text);
std::string percent_decode(std::string_view text);

}  // namespace poolshift
