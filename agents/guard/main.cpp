// The guard is libvirt's qemu.d hook. It reads local files, and may ask the agent. It never calls
// libvirt, which is waiting for it.

#include <fmt/core.h>

#include <cstdlib>
#include <iostream>
#include <sstream>
#include <string_view>
#include <vector>

#include "agents/guard/socket.hpp"
#include "poolshift/hypervisor/disk_xml.hpp"
#include "poolshift/model/codec.hpp"
#include "poolshift/model/guard.hpp"
#include "poolshift/support/files.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift {
namespace {

constexpr auto usage =
    R"(usage: poolshift-guard DOMAIN OPERATION SUB-OPERATION EXTRA [FILE] < DOMAIN-XML

A libvirt hook that refuses to start, restore or receive a guest on an image that poolshift has
moved or is switching. poolshift-agent writes the script in /etc/libvirt/hooks/qemu.d/ that runs it.
It reads FILE, or else the one that POOLSHIFT_GUARD_FILE names, or else {}.
)";

/// At a host's boot, libvirt starts its guests while the agent is still coming up.
constexpr Millis agent_start_time = std::chrono::seconds(15);

/// A source has its own name only while it is whole. In a move in place the copy has it too.
bool opens_only_whole_data(const GuardEntry& entry) {
    return entry.claimed && entry.image != entry.destination &&
           !MoveNames::move_of(entry.image.name);
}

std::string without_agent(const GuardEntry& entry) {
    return fmt::format(
        "This host's agent does not answer. Start it, or start the guest on another host. "
        "`poolshift show {}` tells more.",
        entry.move);
}

std::string refusal(const Disk& disk, const GuardEntry& entry, const std::string& reason) {
    const auto destination = to_string(entry.destination);
    if (entry.reason == GuardReason::moved) {
        return fmt::format(
            "disk {} names {}, which was moved to {} (move {}). Change the domain's XML to name "
            "that image.",
            disk.target, to_string(entry.image), destination, entry.move);
    }
    return fmt::format(
        "disk {} names {}, which is being switched to {}. {}", disk.target, to_string(entry.image),
        destination,
        reason.empty()
            ? fmt::format("Start the guest when `poolshift wait {}` has returned.", entry.move)
            : reason);
}

/// Returns a storage pool's XML. A guest starts only on active pools, which libvirt keeps in files.
std::optional<std::string> active_pool(const std::string& name) {
    if (name.find('/') != std::string::npos) return std::nullopt;
    return read_file("/run/libvirt/storage/" + name + ".xml", mib);
}

/// A guest that is migrating here still runs elsewhere, so its agent is not asked.
bool allows(const std::string& xml, const std::filesystem::path& path, bool migrating) {
    const auto file = read_file(path, 256 * mib).value_or("");
    const auto domain = xml::read_domain(xml, Definition::live, active_pool);
    if (domain.name == agent::probe_domain) {
        fmt::print(stderr, "poolshift-guard: {}\n",
                   file.empty() ? "there is no " + path.string() : agent::probe_refusal(path));
        return false;
    }
    bool allowed = true;
    const auto deadline = real_clock().now() + agent_start_time;
    for (const auto& disk : domain.disks) {
        for (const auto& source : disk.all_sources()) {
            const auto entry = find_in_guard_file(file, source);
            if (!entry) continue;
            const StartRequest request{*entry, domain.uuid, disk.path_below(source.path)};
            StartReply reply;
            if (entry->reason == GuardReason::cutting_over && !migrating)
                reply =
                    agent::ask_agent(agent::socket_beside(path), request, deadline)
                        .value_or(StartReply{opens_only_whole_data(*entry), without_agent(*entry)});
            if (reply.allowed) continue;
            fmt::print(stderr, "poolshift-guard: {}\n",
                       printable(refusal(disk, *entry, reply.reason)));
            allowed = false;
            break;
        }
    }
    return allowed;
}

int run(const std::vector<std::string_view>& arguments) {
    if (arguments.size() == 1 && arguments[0] == "--version") {
        fmt::print("poolshift-guard {}\n", version());
        return 0;
    }
    if (arguments.size() < 2) {
        const bool asked =
            arguments.size() == 1 && (arguments[0] == "--help" || arguments[0] == "-h");
        fmt::print(asked ? stdout : stderr, usage, default_guard_file);
        return asked ? 0 : 2;
    }
    std::ostringstream domain;
    domain << std::cin.rdbuf();
    // Only starts are judged. Failing `reconnect` would make libvirt kill a running guest.
    const auto operation = arguments[1];
    const bool starts = operation == "prepare" || operation == "restore" || operation == "migrate";
    const char* variable = secure_getenv("POOLSHIFT_GUARD_FILE");
    const std::string_view unnamed = variable != nullptr ? variable : default_guard_file;
    const auto file = arguments.size() > 4 ? arguments[4] : unnamed;
    return !starts || allows(domain.str(), file, operation == "migrate") ? 0 : 1;
}

}  // namespace
}  // namespace poolshift

int main(int argc, char** argv) {
    try {
        return poolshift::run({argv + 1, argv + argc});
    } catch (const std::exception& error) {
        // The guard's own trouble must not keep every guest of the host from starting. A moved
        // image cannot be opened by its old name anyway.
        std::cerr << "poolshift-guard: " << error.what() << '\n';
        return 0;
    }
}
