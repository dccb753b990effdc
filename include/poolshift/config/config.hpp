#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "poolshift/model/attachment.hpp"
#include "poolshift/model/time.hpp"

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
    std::string name{};
    std::string listen{};
    /// Where the other members reach this one.
    std::string url{};
};

struct CoordinatorConfig : DaemonConfig {
    std::string journal_pool = "poolshift";
    std::size_t max_moves = 4;
    Millis deferment = std::chrono::days(7);
    /// How long a move waits for something it cannot ask before it needs attention.
    Millis patience = std::chrono::minutes(10);
    /// Zero for never.
    Millis verify_every{};
};

struct AgentConfig : DaemonConfig {
    std::string libvirt_uri = "qemu:///system";
    std::filesystem::path state_dir = "/var/lib/poolshift";
    std::filesystem::path hooks_dir = "/etc/libvirt/hooks";
};

struct Config {
    std::vector<std::string> coordinators{};
    /// Always has the default cluster.
    Clusters clusters{{std::string(default_cluster), {}}};
    VolumeTypes types{};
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
