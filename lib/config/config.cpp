#include "poolshift/config/config.hpp"

#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cstdlib>

#include "poolshift/support/encoding.hpp"
#include "poolshift/support/files.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"
#include "poolshift/support/url.hpp"

namespace poolshift {
namespace {

constexpr std::size_t max_config_bytes = mib;
/// Each dot of a key is a level of recursion in toml++, which limits only its other nesting.
constexpr std::ptrdiff_t most_dots = 4096;

[[noreturn]] void refuse(const toml::source_region& where, std::string_view why,
                         std::string remedy = {}) {
    throw Error(
        code::bad_config,
        fmt::format("{}, line {}: {}", where.path ? *where.path : "", where.begin.line, why),
        std::move(remedy));
}

/// Reads one table, and refuses the keys that nobody asked for.
class Section {
public:
    explicit Section(const toml::node& node) : table_(node.as_table()) {
        if (table_ == nullptr) refuse(node.source(), "a table is expected here");
    }

    const toml::node* find(const std::string& key) {
        known_.push_back(key);
        return table_->get(key);
    }

    template <class Value, class Parse>
    void read(const std::string& key, Value& value, const Parse& parse) {
        if (const auto* node = find(key)) value = parsed(key, *node, parse);
    }

    template <class Value>
    void read(const std::string& key, Value& value) {
        read(key, value, [](const std::string& text) { return text; });
    }

    template <class Value, class Parse>
    void read_list(const std::string& key, std::vector<Value>& values, const Parse& parse) {
        const auto* node = find(key);
        if (node == nullptr) return;
        if (!node->is_array()) refuse(node->source(), key + " must be a list of strings");
        values.clear();
        for (const auto& element : *node->as_array()) values.push_back(parsed(key, element, parse));
    }

    void read_count(const std::string& key, std::size_t& value, std::int64_t most) {
        const auto* node = find(key);
        if (node == nullptr) return;
        const auto number = node->value_exact<std::int64_t>().value_or(0);
        if (number < 1 || number > most) {
            refuse(node->source(),
                   fmt::format("{} must be a whole number from 1 to {}", key, most));
        }
        value = std::size_t(number);
    }

    bool flag(const std::string& key) {
        const auto* node = find(key);
        if (node != nullptr && !node->is_boolean())
            refuse(node->source(), key + " must be true or false");
        return node != nullptr && node->value_or(false);
    }

    template <class Visit>
    void read_tables(const std::string& key, const Visit& visit) {
        const auto* node = find(key);
        if (node == nullptr) return;
        for (const auto& [name, child] : *Section(*node).table_) {
            Section section(child);
            visit(std::string(name.str()), section);
            section.finish();
        }
    }

    void require(bool holds, std::string_view why) const {
        if (!holds) refuse(table_->source(), why);
    }

    void finish() const {
        for (const auto& [key, node] : *table_) {
            if (std::ranges::find(known_, key.str()) == known_.end()) {
                refuse(key.source(), fmt::format("unknown key '{}'", key.str()),
                       "The keys here are: " + join(known_) + ".");
            }
        }
    }

private:
    template <class Parse>
    static auto parsed(const std::string& key, const toml::node& node, const Parse& parse) {
        if (!node.is_string()) refuse(node.source(), key + " must be a string in quotes");
        try {
            return parse(std::string(trim(node.as_string()->get())));
        } catch (const Error& error) {
            refuse(node.source(), key + ": " + error.what(), error.problem().remedy);
        }
    }

    const toml::table* table_;
    std::vector<std::string> known_;
};

std::string checked_url(const std::string& text) { return to_string(Url::parse(text)); }

std::string checked_listen(const std::string& address) {
    Url::parse("https://" + address);
    return address;
}

std::string checked_webhook(const std::string& url) {
    if (url.starts_with("https://") || url.starts_with("http://")) return url;
    throw Error(code::bad_config, "it must begin with https:// or http://");
}

auto at_least(Millis least) {
    return [least](const std::string& text) {
        if (const auto duration = parse_duration(text); duration >= least) return duration;
        throw Error(code::bad_config, "it must be at least " + format_duration(least));
    };
}

std::filesystem::path absolute_path(const std::string& text) {
    if (text.starts_with('/')) return text;
    throw Error(code::bad_config, "it must be an absolute path");
}

void read_daemon(Section& section, DaemonConfig& daemon) {
    section.read("listen", daemon.listen, checked_listen);
    auto url = Url::parse("https://" + daemon.listen);
    if (url.host == "0.0.0.0" || url.host == "::") url.host = own_host_name();
    daemon.url = to_string(url);
    section.read("url", daemon.url, checked_url);
    section.read("state_dir", daemon.state_dir, absolute_path);
    daemon.identity = daemon.state_dir / "identity";
    section.read("identity", daemon.identity, absolute_path);
}

CoordinatorConfig read_coordinator(Section section) {
    constexpr std::int64_t most_moves = 64;
    auto config = default_coordinator();
    read_daemon(section, config);
    section.read("status_listen", config.status_listen, checked_listen);
    section.read("journal_pool", config.journal_pool, PoolSpec::parse);
    section.require(config.journal_pool.space.empty(), "journal_pool takes no namespace");
    section.read_count("max_moves", config.max_moves.fleet, most_moves);
    config.max_moves.pool = config.max_moves.fleet;
    section.read_count("max_moves_per_pool", config.max_moves.pool, most_moves);
    section.read_count("max_moves_per_host", config.max_moves.host, most_moves);
    section.read_count("full_percent", config.full_percent, 100);
    section.read("deferment", config.deferment, parse_duration);
    section.read("patience", config.patience, parse_duration);
    section.read("max_overlay_time", config.max_overlay_time, parse_duration);
    section.read("verify_every", config.verify_every, parse_duration);
    section.read("keep_history", config.keep_history, parse_duration);
    section.read("webhook", config.webhook, checked_webhook);
    section.read("certificate_lifetime", config.certificate_lifetime,
                 at_least(std::chrono::seconds(10)));
    section.read_list("upgrade_command", config.upgrade_command, std::identity());
    section.read("upgrade_timeout", config.upgrade_timeout, at_least(std::chrono::seconds(1)));
    section.finish();
    return config;
}

AgentConfig read_agent(Section section) {
    auto config = default_agent();
    read_daemon(section, config);
    section.read("libvirt_uri", config.libvirt_uri);
    section.read("hooks_dir", config.hooks_dir, absolute_path);
    section.read("libvirt_status_dir", config.libvirt_status_dir, absolute_path);
    section.read_list("libvirt_restart", config.libvirt_restart, std::identity());
    section.read("patched_qemu", config.patched_qemu);
    section.finish();
    return config;
}

/// Reads the keys PREFIXuser and PREFIXsecret_uuid.
std::optional<Credentials> read_credentials(Section& section, const std::string& prefix) {
    Credentials credentials;
    section.read(prefix + "user", credentials.user, ceph_user);
    section.read(prefix + "secret_uuid", credentials.secret_uuid, lower_case);
    return credentials == Credentials{} ? std::nullopt : std::optional(credentials);
}

bool is_whole(const std::optional<Credentials>& credentials) {
    return !credentials || (!credentials->user.empty() && !credentials->secret_uuid.empty());
}

ClusterConfig read_cluster(Section& section) {
    ClusterConfig cluster;
    section.read("conf", cluster.conf);
    section.read("user", cluster.user);
    section.read("keyring", cluster.keyring);
    section.read_list("monitors", cluster.monitors, Monitor::parse);
    section.read_list("former_monitors", cluster.former_monitors, Monitor::parse);
    cluster.guests = read_credentials(section, "guest_");
    return cluster;
}

VolumeType read_type(Section& section, const Clusters& clusters) {
    VolumeType type;
    section.read("pool", type.pool, PoolSpec::parse);
    section.read("cluster", type.pool.cluster);
    section.read("data_pool", type.data_pool);
    type.credentials = read_credentials(section, "");
    section.finish();
    section.require(!type.pool.name.empty(), "this type needs a pool");
    section.require(clusters.contains(type.pool.cluster),
                    fmt::format("there is no [clusters.{}]", type.pool.cluster));
    section.require(is_whole(type.credentials), "user and secret_uuid go together");

    return type;
}

}  // namespace

std::vector<std::string> DaemonConfig::hosts() const { return {Url::parse(url).host}; }

CoordinatorConfig default_coordinator() {
    return {{"127.0.0.1:7470", "https://127.0.0.1:7470", "/var/lib/poolshift-coordinator",
             "/var/lib/poolshift-coordinator/identity"}};
}

AgentConfig default_agent() {
    return {{"127.0.0.1:7471", "https://127.0.0.1:7471", "/var/lib/poolshift",
             "/var/lib/poolshift/identity"}};
}

Config parse_config(std::string_view text, const std::string& origin) {
    if (std::ranges::count(text, '.') > most_dots)
        throw Error(code::bad_config, fmt::format("{} has more than {} dots", origin, most_dots));
    toml::table document;
    try {
        document = toml::parse(text, origin);
    } catch (const toml::parse_error& error) {
        refuse(error.source(), error.description());
    }
    Config config;
    Section root(document);
    root.read_list("coordinators", config.coordinators, checked_url);
    root.read("identity", config.identity, absolute_path);
    root.read_tables("clusters", [&](const std::string& name, Section& section) {
        const auto& cluster = config.clusters[name] = read_cluster(section);
        const bool removed = section.flag("removed");
        section.finish();
        section.require(removed || name == default_cluster || !cluster.conf.empty(),
                        "this cluster needs a conf");
        section.require(is_whole(cluster.guests), "guest_user and guest_secret_uuid go together");
        if (removed) config.clusters.erase(name);
    });
    root.require(!config.clusters.empty(), "every cluster is removed");
    root.read_tables("types", [&](const std::string& name, Section& section) {
        config.types[name] = read_type(section, config.clusters);
    });
    if (const auto* node = root.find("openstack")) {
        Section section(*node);
        section.read_list("pools", config.openstack_pools, PoolSpec::parse);
        section.finish();
    }
    if (const auto* node = root.find("coordinator"))
        config.coordinator = read_coordinator(Section(*node));
    if (const auto* node = root.find("agent")) config.agent = read_agent(Section(*node));
    root.finish();
    return config;
}

Config load_config(const std::string& option, IfAbsent absent) {
    const char* variable = secure_getenv("POOLSHIFT_CONF");
    const std::string chosen = option.empty() && variable != nullptr ? variable : option;
    std::filesystem::path path = chosen.empty() ? "/etc/poolshift/poolshift.toml" : chosen;
    if (std::error_code ignored; is_directory(path, ignored)) path /= "poolshift.toml";
    if (const auto bytes = read_file(path, max_config_bytes)) {
        const auto text = decode_text(*bytes);
        const auto damage = text.find(undecodable);
        if (damage == std::string::npos) return parse_config(text, path);
        throw Error(code::bad_config,
                    fmt::format("{}, line {}: it is not UTF-8 or UTF-16", path.string(),
                                std::ranges::count(text.substr(0, damage), '\n') + 1));
    }
    if (chosen.empty() && absent == IfAbsent::use_defaults) return {};
    throw Error(code::bad_config, fmt::format("there is no configuration at {}", path.string()),
                "Name the file with --config or POOLSHIFT_CONF.");
}

}  // namespace poolshift
