#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace poolshift {

/// Where a member listens: https://HOST:PORT.
struct Url {
    std::string host{};
    std::uint16_t port = 0;

    static Url parse(std::string_view text);
    std::string authority() const;
};

std::string to_string(const Url& url);

/// Returns whether the host is an IPv4 or IPv6 address, and not a name.
bool is_address(const std::string& host);
/// Throws unless the host is an address or a plain host name.
void check_host(const std::string& host);
std::string own_host_name();

/// Encodes one segment of a path, or one value of a query.
std::string percent_encode(std::string_view text);
std::string percent_decode(std::string_view text);

}  // namespace poolshift
