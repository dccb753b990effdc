#include "lib/ceph/survey.hpp"

#include <algorithm>
#include <cstring>

#include "lib/ceph/ancestry.hpp"
#include "lib/ceph/data/overlay.hpp"
#include "lib/ceph/open_image.hpp"
#include "poolshift/support/parallel.hpp"

namespace poolshift::ceph {
namespace {

constexpr std::size_t concurrent_images = 16;

std::vector<std::string> namespaces(const Pool& pool) {
    std::string names(1024, '\0');
    std::size_t length = names.size();
    int result = 0;
    while ((result = rbd_namespace_list(pool.get(), names.data(), &length)) == -ERANGE)
        names.resize(length);
    check(result, "list the namespaces of " + to_string(pool.spec()));
    std::vector<std::string> all{""};
    for (std::size_t at = 0; at < std::size_t(result); at += std::strlen(&names[at]) + 1) {
        all.emplace_back(&names[at]);
    }
    return all;
}

std::vector<SurveyedImage> list_images(const Pool& pool) {
    std::vector<SurveyedImage> images;
    std::vector<rbd_image_spec_t> named(1024);
    std::size_t count = named.size();
    int result = 0;
    while ((result = rbd_list2(pool.get(), named.data(), &count)) == -ERANGE) named.resize(count);
    check(result, "list the images of " + to_string(pool.spec()));
    for (const auto& image : std::span(named).first(count))
        images.push_back({image.id, image.name});
    rbd_image_spec_list_cleanup(named.data(), count);

    std::vector<rbd_trash_image_info_t> trashed(1024);
    count = trashed.size();
    while ((result = rbd_trash_list(pool.get(), trashed.data(), &count)) == -ERANGE)
        trashed.resize(count);
    check(result, "list the trash of " + to_string(pool.spec()));
    for (const auto& image : std::span(trashed).first(count))
        images.push_back({image.id, image.name, true});
    rbd_trash_list_cleanup(trashed.data(), count);
    return images;
}

std::vector<Snapshot> work_snapshots(const Pool& pool, const std::string& id) {
    // One read of the header rules out nearly every image.
    const auto encoded = pool.list_keys(header_of(id), "snapshot_");
    const auto mentions_us = [](const auto& entry) {
        return entry.second.find(own_prefix) != std::string::npos;
    };
    if (std::ranges::none_of(encoded, mentions_us)) return {};
    auto snapshots = snapshots_of(pool, id);
    std::erase_if(snapshots,
                  [](const Snapshot& snapshot) { return !MoveNames::move_of(snapshot.name); });
    return snapshots;
}

std::vector<SurveyedImage> survey_images(const Pool& pool, Ancestry& ancestry) {
    auto images = list_images(pool);
    for_each_index(images.size(), concurrent_images, [&](std::size_t index) {
        auto& image = images[index];
        for (const auto& watcher : pool.watchers(image.id))
            image.watchers.push_back(watcher.address);
        if (!image.watchers.empty()) image.lock_owners = pool.lock_owners(image.id);
        try {
            ancestry.follow(pool, image);
        } catch (const Error& error) {
            if (error.code() == code::unreachable) throw;
            image.ancestry_error = error.problem();
        }
        if (image.broken || image.ancestry_error) return;
        image.work_snapshots = work_snapshots(pool, image.id);
        if (image.trashed || !MoveNames::is_overlay(image.name)) return;
        const auto overlay = Image::try_read(pool, image.id);
        image.holds_writes = overlay && holds_writes(*overlay);
    });
    return images;
}

}  // namespace

std::vector<SurveyedPool> list_pool(const Pool& pool) {
    if (!pool.spec().space.empty()) return {{pool.spec(), std::nullopt, list_images(pool)}};
    std::vector<SurveyedPool> all;
    for (const auto& space : namespaces(pool)) {
        const Pool part(pool.cluster(), {pool.spec().cluster, pool.spec().name, space});
        all.push_back({part.spec(), std::nullopt, list_images(part)});
    }
    return all;
}

void add_to_survey(Survey& survey, const Cluster& cluster, const std::vector<PoolSpec>& also) {
    for (const auto& addresses : cluster.monitors()) {
        auto& all = survey.monitors[cluster.name()];
        all.insert(all.end(), addresses.begin(), addresses.end());
    }
    Ancestry ancestry;
    const auto map = cluster.pool_map();
    for (const auto& [name, traits] : map->pools) {
        const PoolSpec whole{cluster.name(), name};
        if (traits.erasure_coded || (std::ranges::count(traits.applications, "rbd") == 0 &&
                                     std::ranges::count(also, whole) == 0))
            continue;
        try {
            for (const auto& space : namespaces(Pool(cluster, whole))) {
                const Pool pool(cluster, {cluster.name(), name, space});
                survey.pools.push_back({pool.spec(), std::nullopt, survey_images(pool, ancestry)});
            }
        } catch (const Error& error) {
            survey.pools.push_back({whole, error.problem()});
            // Each further pool would take as long to time out.
            if (error.code() == code::unreachable) throw;
        }
    }
}

}  // namespace poolshift::ceph
