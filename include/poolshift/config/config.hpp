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

/// What is left empty is found as Ceph's own tools find it.
struct ClusterConfig {
    std::string conf{};
    std::string user{};
    std::string keyring{};
    std::vector<Monitor> monitors{};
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
    /// Where the other members reach this one.
    std::string url{};
    std::filesystem::path state_dir{};
    std::filesystem::path identity{};

    /// What a coordinator's certificate names, for clients that check host names.
    std::vector<std::string> hosts() const;
};

/// How many moves may copy at once.
struct MoveLimits {
    std::size_t fleet = 4;
    std::size_t pool = 4;
    std::size_t host = 2;
};

struct CoordinatorConfig : DaemonConfig {
    /// For /healthz and /metrics without TLS. Empty for none.
    std::string status_listen{};
    std::string journal_pool = "poolshift";
    MoveLimits max_moves{};
    /// Copying holds off while the destination is fuller than this.
    std::size_t full_percent = 90;
    Millis deferment = std::chrono::days(7);
    /// How long a move waits for something it cannot ask before it needs attention.
    Millis patience = std::chrono::minutes(10);
    Millis max_overlay_time = std::chrono::minutes(10);
    /// Zero for never.
    Millis verify_every{};
    /// Zero for ever.
    Millis keep_history = std::chrono::days(90);
    std::string webhook{};
    Millis certificate_lifetime = std::chrono::days(90);
    std::vector<std::string> upgrade_command{};
    Millis upgrade_timeout = std::chrono::minutes(15);
};

struct AgentConfig : DaemonConfig {
    std::string libvirt_uri = "qemu:///system";
    std::filesystem::path hooks_dir = "/etc/libvirt/hooks";
    /// Both serve to have libvirt find a guest that it has lost.
    std::filesystem::path libvirt_status_dir = "/run/libvirt/qemu";
    /// As patterns, the names match only the daemon that the host has.
    std::vector<std::string> libvirt_restart{"systemctl", "try-restart", "libvirtd*.service",
                                             "virtqemud*.service"};
    /// The release, such as "10.1.0", into which the distribution has put later fixes.
    std::string patched_qemu{};
};

CoordinatorConfig default_coordinator();
AgentConfig default_agent();

struct Config {
    std::vector<std::string> coordinators{};
    /// The CLI's.
    std::filesystem::path identity = "/etc/poolshift/identity";
    /// Always has the default cluster.
    Clusters clusters{{std::string(default_cluster), {}}};
    VolumeTypes types{};
    /// The pools of Cinder's back ends.
    std::vector<PoolSpec> openstack_pools{};
    std::optional<CoordinatorConfig> coordinator{};
    std::optional<AgentConfig> agent{};
};

/// `origin` names the text in error messages.
Config parse_config(std::string_view text, const std::string& origin);

enum class IfAbsent { fail, use_defaults };

/// Reads `option`, else $POOLSHIFT_CONF, else /etc/poolshift: a file, or a folder that holds
/// poolshift.toml. Only the last of the three may be absent.
Config load_config(const std::string& option, IfAbsent absent = IfAbsent::fail);

}  // namespace poolshift
