#include "poolshift/support/url.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <boost/url.hpp>
#include <charconv>

#include "poolshift/support/error.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

namespace urls = boost::urls;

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
    if (is_address(host) ||
        (is_plain(host, ".-_") && host.size() <= longest_host && host[0] != '-'))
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
    // Boost 1.81's parser is not used, since it reads the port 74700 as 9164, and refuses a name
    // that begins like an address.
    auto rest = trim(text.substr(scheme.size()));
    if (rest.ends_with('/')) rest.remove_suffix(1);
    const bool bracketed = rest.starts_with('[');
    const std::string_view divider = bracketed ? "]:" : ":";
    const auto end = rest.find(divider);
    Url url{std::string(rest.substr(0, end).substr(bracketed ? 1 : 0))};
    const auto port = end == std::string_view::npos ? "" : rest.substr(end + divider.size());
    if (std::from_chars(port.begin(), port.end(), url.port).ptr != port.end() || url.port == 0)
        throw refuse("has no port from 1 to 65535");
    check_host(url.host);
    return url;
}

std::string Url::authority() const {
    return fmt::format("{}:{}", host.find(':') == std::string::npos ? host : "[" + host + "]",
                       port);
}

std::string to_string(const Url& url) { return std::string(scheme) + url.authority(); }

std::string percent_encode(std::string_view text) {
    // Dots are encoded too, or ".." would climb the path.
    return urls::encode(text, urls::unreserved_chars - urls::grammar::lut_chars(".~"));
}

std::string percent_decode(std::string_view text) {
    if (const auto encoded = urls::make_pct_string_view(text)) return encoded->decode();
    throw Error(code::bad_request, "the URL has a % without two hexadecimal digits");
}

}  // namespace poolshift
