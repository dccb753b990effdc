#include "poolshift/model/attachment.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

/// Returns the bytes of a numeric address, so that two spellings of one IPv6 address are equal.
std::optional<std::array<char, 16>> numeric_address(const std::string& host) {
    std::array<char, 16> bytes{};
    if (inet_pton(AF_INET, host.c_str(), bytes.data()) == 1) return bytes;
    if (inet_pton(AF_INET6, host.c_str(), bytes.data()) == 1) return bytes;
    return std::nullopt;
}

bool same_host(const Monitor& left, const Monitor& right) {
    if (left.host == right.host) return true;
    const auto address = numeric_address(left.host);
    return address && address == numeric_address(right.host);
}

std::set<std::string> clusters_with(const std::vector<Monitor>& monitors,
                                    const ClusterMap& clusters, bool by_port) {
    std::set<std::string> found;
    for (const auto& [name, known] : clusters) {
        const auto matches = [&](const Monitor& left, const Monitor& right) {
            return same_host(left, right) && (!by_port || left.port == right.port);
        };
        if (std::ranges::find_first_of(monitors, known, matches) != monitors.end())
            found.insert(name);
    }
    return found;
}

}  // namespace

Monitor Monitor::parse(std::string_view text) {
    text = trim(text);
    if (text.starts_with('[')) {
        const auto end = std::min(text.find(']'), text.size());
        return {std::string(text.substr(1, end - 1)),
                std::string(text.substr(std::min(end + 2, text.size())))};
    }
    const auto colon = text.find(':');
    if (colon == std::string_view::npos || colon != text.rfind(':')) return {std::string(text), {}};
    return {std::string(text.substr(0, colon)), std::string(text.substr(colon + 1))};
}

std::string to_string(const Monitor& monitor) {
    if (monitor.port.empty()) return monitor.host;
    const bool ipv6 = monitor.host.find(':') != std::string::npos;
    return (ipv6 ? "[" + monitor.host + "]" : monitor.host) + ":" + monitor.port;
}

std::string to_string(const std::vector<Monitor>& monitors) {
    std::vector<std::string> all;
    for (const auto& monitor : monitors) all.push_back(to_string(monitor));
    return join(all);
}

std::string ceph_user(std::string_view name) {
    constexpr std::string_view prefix = "client.";
    return std::string(name.starts_with(prefix) && name != prefix ? name.substr(prefix.size())
                                                                  : name);
}

bool is_missing_from(const Monitor& monitor, const std::vector<Monitor>& monitors) {
    return numeric_address(monitor.host) &&
           std::ranges::none_of(monitors, [&](const Monitor& known) {
               return same_host(monitor, known) &&
                      (monitor.port.empty() || monitor.port == known.port);
           });
}

std::optional<std::string> cluster_of(const std::vector<Monitor>& monitors,
                                      const ClusterMap& clusters) {
    for (const bool by_port : {true, false}) {
        const auto found = clusters_with(monitors, clusters, by_port);
        if (found.size() == 1) return *found.begin();
        if (!found.empty()) return std::nullopt;
    }
    // A disk with no monitors uses a ceph.conf, and Ceph's own map holds no host names. With one
    // cluster, both cases mean that cluster. An unknown numeric address may be another cluster's.
    const bool addressed = std::ranges::any_of(
        monitors, [](const Monitor& monitor) { return numeric_address(monitor.host).has_value(); });
    if (addressed || clusters.size() > 1) return std::nullopt;
    return clusters.empty() ? std::string(default_cluster) : clusters.begin()->first;
}

bool names_image(const DiskSource& source, const ImageSpec& image, const ClusterMap& clusters) {
    return source.path == image.path() &&
           cluster_of(source.monitors, clusters) == image.pool.cluster;
}

std::vector<DiskSource> Disk::all_sources() const {
    std::vector<DiskSource> all = backing;
    if (!source.path.empty()) all.insert(all.begin(), source);
    if (job && !job->target.path.empty()) all.push_back(job->target);
    return all;
}

std::optional<std::string> Disk::path_below(const std::string& path) const {
    const auto* above = &source;
    for (const auto& layer : backing) {
        if (std::exchange(above, &layer)->path == path) return layer.path;
    }
    return std::nullopt;
}

const Disk* Domain::disk(Definition definition, std::string_view target) const {
    const auto found = std::ranges::find_if(disks, [&](const Disk& disk) {
        return disk.definition == definition && disk.target == target;
    });
    return found == disks.end() ? nullptr : &*found;
}

std::vector<Attachment> attachments_of(const ImageSpec& image, const std::vector<HostReport>& hosts,
                                       const ClusterMap& clusters) {
    const auto is_it = [&](const DiskSource& source) {
        return names_image(source, image, clusters);
    };
    std::vector<Attachment> found;
    for_each_attachment(hosts, [&](const Attachment& attachment) {
        if (std::ranges::any_of(attachment.disk->all_sources(), is_it)) found.push_back(attachment);
    });
    return found;
}

void keep_users_of(const std::vector<std::string>& paths, std::vector<Domain>& domains) {
    if (paths.empty()) return;
    std::erase_if(domains, [&](const Domain& domain) {
        return std::ranges::none_of(domain.disks, [&](const Disk& disk) {
            const auto sources = disk.all_sources();
            return std::ranges::find_first_of(sources, paths, {}, &DiskSource::path) !=
                   sources.end();
        });
    });
}

void keep_paths(const std::vector<std::string>& paths, Sighting& seen) {
    if (paths.empty()) return;
    std::erase_if(seen.disks,
                  [&](const SeenDisk& disk) { return std::ranges::count(paths, disk.path) == 0; });
}

std::vector<std::string> Location::changes_in(const Disk& disk) const {
    std::vector<std::string> changes;
    if (!monitors.empty() && monitors != disk.source.monitors)
        changes.push_back("the monitors to " + to_string(monitors));
    if (credentials && credentials != disk.credentials) {
        changes.push_back(fmt::format("the Ceph user to {}, with the secret {}{}",
                                      credentials->user, credentials->secret_uuid,
                                      credentials->secret_usage));
    }
    return changes;
}

Problem cluster_unclear(const Attachment& attachment, const std::string& path) {
    return {code::unknown_cluster,
            fmt::format("{} names {}, and its monitors do not tell in which cluster",
                        to_string(attachment), path),
            "Correct the XML, or list its monitors under `monitors` of their cluster in "
            "poolshift.toml, or under `former_monitors` if they are gone."};
}

std::string to_string(const Attachment& attachment) {
    constexpr auto documents = std::to_array<std::string_view>(
        {"the live XML", "the persistent XML", "the managed save image", "a snapshot"});
    return fmt::format("{} of {} ({}) on {}",
                       documents.at(std::size_t(attachment.disk->definition)),
                       attachment.domain->name, attachment.disk->target, attachment.host->host);
}

}  // namespace poolshift
