#include "poolshift/ceph/own_connections.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>

#include "poolshift/model/files.hpp"
#include "poolshift/model/log.hpp"
#include "rados.hpp"

namespace poolshift::ceph {
namespace {

/// For requests that were on their way when the connection closed.
constexpr std::chrono::seconds grace = std::chrono::minutes(5);
constexpr Millis shortest_interval = std::chrono::seconds(5);
constexpr Millis longest_interval = std::chrono::hours(1);
constexpr std::size_t most_noted = 10'000;

}  // namespace

OwnConnections::OwnConnections(const DaemonConfig& daemon)
    : file_(daemon.state_dir / fmt::format("connections-{}.txt", daemon.listen)) {
    std::ifstream lines(file_);
    Millis::rep opened = 0;
    for (CephClient client;
         lines >> opened >> client.address >> std::ws && std::getline(lines, client.cluster);)
        noted_.push_back({client, Time(Millis(opened))});
}

std::string OwnConnections::line_of(const Noted& noted) {
    return fmt::format("{} {} {}\n", noted.opened.time_since_epoch().count(), noted.client.address,
                       noted.client.cluster);
}

std::unique_ptr<Storage> OwnConnections::open_storage(Clusters clusters, OnConnect on_connect) {
    if (!on_connect) return ceph::open_storage(std::move(clusters));
    // The storage keeps this function until after it has closed its connections.
    const auto kept = std::make_shared<OnConnect>(std::move(on_connect));
    return ceph::open_storage(std::move(clusters), [this, kept](const CephClient& client) {
        {
            const std::scoped_lock lock(mutex_);
            noted_.push_back({client, real_clock().now(), kept});
            // If this line is lost, an entry only takes longer to expire.
            std::ofstream(file_, std::ios::app) << line_of(noted_.back());
        }
        (*kept)(client);
    });
}

std::map<std::string, std::vector<std::string>> OwnConnections::closed_by_cluster(Time now) {
    const std::scoped_lock lock(mutex_);
    const auto is_closed = [](const Noted& noted) { return noted.in_use.expired(); };
    const auto count = [&] { return std::size_t(std::ranges::count_if(noted_, is_closed)); };
    if (count() != closed_) last_closed_ = now;
    closed_ = count();
    if (now - looked_ < std::clamp((now - last_closed_) / 2, shortest_interval, longest_interval))
        return {};
    looked_ = now;

    auto left = noted_.size();
    const auto is_spent = [&](const Noted& noted) {
        return (left-- > most_noted || now - noted.opened > fence_time) && is_closed(noted);
    };
    if (std::erase_if(noted_, is_spent) > 0) {
        std::string lines;
        for (const auto& noted : noted_) lines += line_of(noted);
        write_file(file_, lines);
        closed_ = count();
    }
    std::map<std::string, std::vector<std::string>> closed;
    for (const auto& noted : noted_) {
        if (is_closed(noted)) closed[noted.client.cluster].push_back(noted.client.address);
    }
    return closed;
}

void OwnConnections::shorten_fences(const Clusters& clusters) {
    for (const auto& [name, addresses] : closed_by_cluster(real_clock().now())) {
        if (!clusters.contains(name)) continue;
        const Cluster cluster(name, clusters.at(name));
        const auto listed = cluster.blocklisted();
        for (const auto& address : addresses) {
            const auto entry = listed.find(address);
            if (entry == listed.end()) shortened_.erase(address);
            if (entry == listed.end() || entry->second == shortened_[address]) continue;
            // `profile rbd` allows adding an entry, and not removing one.
            cluster.blocklist(address, grace);
            shortened_[address] = cluster.blocklisted()[address];
            log::debug("blocklist", "the entry of " + address + " ends soon");
        }
    }
}

}  // namespace poolshift::ceph
