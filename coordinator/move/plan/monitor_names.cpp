#include "coordinator/move/plan/monitor_names.hpp"

#include <fmt/core.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <set>

#include "poolshift/support/handle.hpp"

namespace poolshift {
namespace {

std::set<std::string> addresses_of(const std::vector<Monitor>& monitors) {
    std::set<std::string> addresses;
    for (const auto& monitor : monitors) {
        addrinfo* first = nullptr;
        if (getaddrinfo(monitor.host.c_str(), nullptr, nullptr, &first) != 0) continue;
        const Handle<addrinfo*, freeaddrinfo> owner(first);
        for (const auto* one = first; one != nullptr; one = one->ai_next) {
            std::array<char, NI_MAXHOST> text{};
            if (getnameinfo(one->ai_addr, one->ai_addrlen, text.data(), text.size(), nullptr, 0,
                            NI_NUMERICHOST) == 0)
                addresses.emplace(text.data());
        }
    }
    return addresses;
}

}  // namespace

std::optional<std::string> check_monitor_names(const std::vector<Attachment>& attachments,
                                               const std::vector<Monitor>& known) {
    constexpr auto remedy =
        "If they are this cluster's, list them under its `monitors` in poolshift.toml. Otherwise "
        "configure their cluster.";
    std::optional<std::string> warning;
    for (const auto& attachment : attachments) {
        const auto& monitors = attachment.disk->source.monitors;
        const auto runs_alike = [&](const Attachment& other) {
            return other.live() && other.disk->source.monitors == monitors;
        };
        if (monitors.empty() || std::ranges::any_of(attachments, runs_alike) ||
            std::ranges::find_first_of(monitors, known, {}, &Monitor::host, &Monitor::host) !=
                monitors.end())
            continue;
        const auto theirs = addresses_of(monitors);
        if (theirs.empty()) {
            warning = fmt::format(
                "{} names monitors that do not resolve here, and is taken to mean this cluster",
                to_string(attachment));
        } else if (std::ranges::find_first_of(theirs, addresses_of(known)) == theirs.end()) {
            throw Error(
                code::unknown_cluster,
                to_string(attachment) + " names monitors whose addresses are not this cluster's",
                remedy);
        }
    }
    return warning;
}

}  // namespace poolshift
