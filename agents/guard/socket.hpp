#pragma once

// The guard asks its agent about a start with one message each way, over a Unix socket that lies
// beside the guard's file.

#include <filesystem>
#include <functional>
#include <optional>

#include "poolshift/model/guard.hpp"

namespace poolshift::agent {

std::filesystem::path socket_beside(const std::filesystem::path& guard_file);

/// The guard always refuses this domain with `probe_refusal`, to show that it runs and finds its
/// file.
inline constexpr auto probe_domain = "poolshift-guard-probe";
inline std::string probe_refusal(const std::filesystem::path& guard_file) {
    return "the probe is refused, with " + guard_file.string() + " read";
}

/// Returns nothing if no agent answers. Waits until `deadline` for an agent to listen.
std::optional<StartReply> ask_agent(const std::filesystem::path& socket,
                                    const StartRequest& request, Time deadline);

/// Gets the request, and a function with which to reply.
using OnStart =
    std::function<void(const StartRequest&, const std::function<void(const StartReply&)>&)>;

/// Listens for as long as the process lives, and gives each request a thread.
void serve_guard(const std::filesystem::path& socket, OnStart on_start);

}  // namespace poolshift::agent
