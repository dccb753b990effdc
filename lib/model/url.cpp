#include "poolshift/model/url.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "poolshift/model/attachment.hpp"

namespace poolshift {
namespace {

constexpr std::string_view scheme = "https://";
constexpr std::size_t longest_host = 253;

}  // namespace

bool is_address(const std::string& host) {
    in6_addr address{};
    return host.find('\0') == std::string::npos &&
           (inet_pton(AF_INET, host.c_str(), &address) == 1 ||
            inet_pton(AF_INET6, host.c_str(), &address) == 1);
}

void check_host(const std::string& host) {
    const auto plain = [](unsigned char letter) {
        return std::isalnum(letter) != 0 || letter == '.' || letter == '-' || letter == '_';
    };
    if (is_address(host) || (!host.empty() && host.size() <= longest_host && host[0] != '-' &&
                             std::ranges::all_of(host, plain)))
        return;
    throw Error(code::bad_request, fmt::format("'{:.100}' is no host name or address", host));
}

std::string own_host_name() {
    std::array<char, longest_host + 2> name{};
    gethostname(name.data(), name.size() - 1);
    return name.data();
}

Url Url::parse(std::string_view text) {
    const auto refuse = [&](std::string_view why) {
        return Error(code::bad_request, fmt::format("'{}' {}", text, why),
                     "Use an address such as https://HOST:7470.");
    };
    if (!text.starts_with(scheme)) throw refuse("does not begin with https://");
    auto rest = text.substr(scheme.size());
    if (rest.ends_with('/')) rest.remove_suffix(1);
    const auto address = Monitor::parse(rest);
    Url url{address.host};
    const char* end = address.port.data() + address.port.size();
    if (std::from_chars(address.port.data(), end, url.port).ptr != end || url.port == 0) {
        throw refuse("has no port from 1 to 65535");
    }
    check_host(url.host);
    return url;
}

std::string Url::authority() const { return to_string(Monitor{host, std::to_string(port)}); }

std::string to_string(const Url& url) { return std::string(scheme) + url.authority(); }

std::string percent_encode(std::string_view text) {
    std::string encoded;
    for (const char letter : text) {
        const auto byte = static_cast<unsigned char>(letter);
        const bool plain = std::isalnum(byte) != 0 || letter == '-' || letter == '_';
        encoded += plain ? std::string(1, letter) : fmt::format("%{:02X}", byte);
    }
    return encoded;
}

std::string percent_decode(std::string_view text) {
    std::string decoded;
    for (std::size_t index = 0; index < text.size(); ++index) {
        auto byte = static_cast<unsigned char>(text[index]);
        if (byte == '%') {
            const auto digits = text.substr(index + 1, 2);
            const char* end = digits.data() + digits.size();
            if (digits.size() < 2 || std::from_chars(digits.data(), end, byte, 16).ptr != end) {
                throw Error(code::bad_request, "the URL has a % without two hexadecimal digits");
            }
            index += 2;
        }
        decoded += char(byte);
    }
    return decoded;
}

}  // namespace poolshift
