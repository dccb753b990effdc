#include "poolshift/model/url.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <cctype>
#include <charconv>

#include "poolshift/model/attachment.hpp"

namespace poolshift {
namespace {

constexpr std::string_view scheme = "http://";

bool is_loopback(const std::string& host) {
    in_addr address{};
    return host == "::1" || (inet_pton(AF_INET, host.c_str(), &address) == 1 &&
                             ntohl(address.s_addr) >> 24U == IN_LOOPBACKNET);
}

}  // namespace

Url Url::parse(std::string_view text) {
    const auto refuse = [&](std::string_view why) {
        return Error(code::bad_request, fmt::format("'{}' {}", text, why),
                     "Use an address such as http://127.0.0.1:7470.");
    };
    if (!text.starts_with(scheme)) throw refuse("does not begin with http://");
    auto rest = text.substr(scheme.size());
    if (rest.ends_with('/')) rest.remove_suffix(1);
    const auto address = Monitor::parse(rest);
    Url url{address.host == "localhost" ? "127.0.0.1" : address.host};
    const char* end = address.port.data() + address.port.size();
    if (std::from_chars(address.port.data(), end, url.port).ptr != end || url.port == 0) {
        throw refuse("has no port from 1 to 65535");
    }
    if (!is_loopback(url.host)) throw refuse("is not on loopback, and poolshift has no TLS yet");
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
