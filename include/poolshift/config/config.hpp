#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "poolshift/model/attachment.hpp"
#include "poolshift/support/time.hpp"

namespace poolshift {

/// A setting that is left empty is found as Ceph's own tools find it.
struct ClusterConfig {
    std::string conf{};
    std::string user{};
    std::string keyring{};
    std::vector<Monitor> monitors{};
    /// Disks that still name these addresses mean this cluster.
    std::vector<Monitor> former_monitors{};
    /// A disk that comes from another cluster gets these, unless a volume type has its own.
    std::optional<Credentials> guests{};
};

using Clusters = std::map<std::string, ClusterConfig>;

struct VolumeType {
    PoolSpec pool{};
    std::string data_pool{};
    std::optional<Credentials> credentials{};
};

using VolumeTypes = std::map<std::string, VolumeType>;

struct DaemonConfig {
    std::string listen{};
    /// The other members reach this daemon at this URL.
    std::string url{};
    std::filesystem::path state_dir{};
    std::filesystem::path identity{};

    /// Returns the hosts that a coordinator's certificate names, for clients that check them.
    std::vector<std::string> hosts() const;
};

/// How many moves may copy at once.
struct MoveLimits {
    std::size_t fleet = 4;
    std::size_t pool = 4;
    std::size_t host = 2;
};

struct CoordinatorConfig : DaemonConfig {
    /// /healthz and /metrics are served here without TLS, unless this is empty.
    std::string status_listen{};
    /// The journal is looked for here. After `state move`, this pool says where it has gone.
    PoolSpec journal_pool{.name = "poolshift"};
    MoveLimits max_moves{};
    /// Copying holds off while the destination is fuller than this.
    std::size_t full_percent = 90;
    Millis deferment = std::chrono::days(7);
    /// A move waits this long for something that it cannot ask, and then needs attention.
    Millis patience = std::chrono::minutes(10);
    Millis max_overlay_time = std::chrono::minutes(10);
    /// Zero means never.
    Millis verify_every{};
    /// Zero means for ever.
    Millis keep_history = std::chrono::days(90);
    std::string webhook{};
    Millis certificate_lifetime = std::chrono::days(90);
    std::vector<std::string> upgrade_command{};
    Millis upgrade_timeout = std::chrono::minutes(15);
};

struct AgentConfig : DaemonConfig {
    std::string libvirt_uri = "qemu:///system";
    std::filesystem::path hooks_dir = "/etc/libvirt/hooks";
    /// The agent uses this and `libvirt_restart` to make libvirt find a guest that it has lost. It
    /// also reads guests' pid files here.
    std::filesystem::path libvirt_status_dir = "/run/libvirt/qemu";
    /// The units are patterns, so that they match only the daemon that the host has.
    std::vector<std::string> libvirt_restart{"systemctl", "try-restart", "libvirtd*.service",
                                             "virtqemud*.service"};
    /// The distribution has put later fixes into this QEMU release, such as "10.1.0".
    std::string patched_qemu{};
};

CoordinatorConfig default_coordinator();
AgentConfig default_agent();

struct Config {
    std::vector<std::string> coordinators{};
    /// The CLI uses this identity.
    std::filesystem::path identity = "/etc/poolshift/identity";
    /// The default cluster is present unless it is marked as `removed`.
    Clusters clusters{{std::string(default_cluster), {}}};
    VolumeTypes types{};
    /// Cinder's back ends use these pools.
    std::vector<PoolSpec> openstack_pools{};
    std::optional<CoordinatorConfig> coordinator{};
    std::optional<AgentConfig> agent{};
};

/// `origin` names the text in error messages.
Config parse_config(std::string_view text, const std::string& origin);

enum class IfAbsent { fail, use_defaults };

/// Reads `option`, else $POOLSHIFT_CONF, else /etc/poolshift. Each is a file, or a folder that
/// holds poolshift.toml. Only /etc/poolshift may be absent, and only with `use_defaults`.
Config load_config(const std::string& option, IfAbsent absent = IfAbsent::fail);

}  // namespace poolshift
