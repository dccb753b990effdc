#include "agents/host/daemon/lost_guests.hpp"

#include <fmt/core.h>

#include <mutex>
#include <system_error>

#include "poolshift/hypervisor/disk_xml.hpp"
#include "poolshift/support/files.hpp"
#include "poolshift/support/log.hpp"
#include "poolshift/support/process.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift::agent {
namespace {

/// systemd gives a service 90 s to stop, and as long to start.
constexpr Millis longest_restart = std::chrono::minutes(4);

/// Searches every status file: they go by name, and libvirt forgets a lost transient domain's name.
bool mend_status(const std::filesystem::path& folder, const std::string& uuid) {
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
        if (entry.path().extension() != ".xml") continue;
        const auto status = read_file(entry.path(), 16 * mib).value_or("");
        if (status.find(uuid) == std::string::npos) continue;
        const auto mended = xml::without_ended_mirrors(status, uuid);
        if (!mended) continue;
        write_file(entry.path(), *mended, std::filesystem::perms(0600));
        log::warning("libvirt", fmt::format("libvirt cannot load {}. It is mended, for a restart",
                                            entry.path().string()));
        return true;
    }
    return false;
}

/// Returns why the command failed, or an empty string if it worked.
std::string restart(const std::vector<std::string>& command) {
    if (command.empty()) return "is empty";
    try {
        return failure_within(spawn(command), longest_restart);
    } catch (const std::system_error& error) {
        return "cannot be run: " + error.code().message();
    }
}

Problem lost(std::string_view why, std::string_view remedy) {
    return {code::guest_lost_by_libvirt,
            fmt::format(
                "libvirt says that the guest does not have the disk open, and Ceph or the kernel "
                "says that it does; {}",
                why),
            std::string(remedy)};
}

}  // namespace

std::optional<Problem> find_lost_guest(const AgentConfig& config, const std::string& uuid) {
    static std::mutex one_restart;
    const std::scoped_lock lock(one_restart);
    try {
        if (!mend_status(config.libvirt_status_dir, uuid)) {
            return lost("libvirt has no status file of it that poolshift can mend",
                        "Restart libvirtd on its host. If libvirt still does not list the guest as "
                        "running or paused, end its QEMU, which loses no acknowledged write.");
        }
    } catch (const std::exception& error) {
        return lost(fmt::format("libvirt's status file cannot be mended: {}", error.what()),
                    "Let the agent write to `libvirt_status_dir`.");
    }
    const auto failure = restart(config.libvirt_restart);
    if (failure.empty()) return std::nullopt;
    return lost("libvirt's status file is mended, and `libvirt_restart` " + failure,
                "Restart libvirtd on its host, which leaves guests running.");
}

}  // namespace poolshift::agent
