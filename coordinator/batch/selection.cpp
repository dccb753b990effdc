#include "coordinator/batch/selection.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "coordinator/move/placement.hpp"
#include "coordinator/records/window.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

/// Those of every definition of the guest, on every host.
std::vector<ImageSpec> disks_of(const GuestDisks& guest, const Planning& planning) {
    require_level_2(planning.level, "moving a whole guest");
    if (guest.pool) require_pool(planning.storage, *guest.pool);
    const auto hosts = planning.hosts.inventory({});
    if (const auto unknown = unreachable_host(hosts)) throw Error(*unknown);
    const auto clusters = planning.storage.clusters();
    std::map<std::string, std::string> matching;
    std::vector<ImageSpec> images;
    for_each_attachment(hosts, [&](const Attachment& attachment) {
        const auto& [host, domain, disk] = attachment;
        if (domain->name != guest.domain && domain->uuid != lower_case(guest.domain)) return;
        matching[domain->uuid] = fmt::format("{} on {}", domain->uuid, host->host);
        if (disk->definition == Definition::snapshot) return;
        for (const auto& source : disk->all_sources()) {
            const auto cluster = cluster_of(source.monitors, clusters);
            if (!cluster) throw Error(cluster_unclear(attachment, source.path));
            auto image = ImageSpec::parse(source.path);
            image.pool.cluster = *cluster;
            if (image.pool == guest.pool.value_or(image.pool) && !MoveNames::move_of(image.name))
                images.push_back(std::move(image));
        }
    });
    if (matching.size() > 1) {
        std::vector<std::string> all;
        for (const auto& [uuid, where] : matching) all.push_back(where);
        throw Error(code::ambiguous_domain,
                    fmt::format("several domains are called {}: {:.500}", guest.domain, join(all)));
    }
    if (!images.empty()) return images;
    throw Error(code::no_such_domain,
                fmt::format("no host has a domain {:.255} with an RBD disk{}", guest.domain,
                            guest.pool ? " in " + to_string(*guest.pool) : ""));
}

bool matches(const std::vector<std::string>& globs, const std::string& name) {
    return std::ranges::any_of(
        globs, [&](const auto& glob) { return fnmatch(glob.c_str(), name.c_str(), 0) == 0; });
}

/// A mistyped pattern would otherwise leave images behind, or move those that were to stay.
std::vector<std::string> idle_patterns(const BatchRequest& request,
                                       const std::vector<ImageSpec>& images) {
    if (images.empty())
        return {to_string(request.drain.value_or(PoolSpec{})) + " has no image to move"};
    std::vector<std::string> warnings;
    for (const auto& [option, globs] :
         {std::pair{"--match", &request.match}, {"--exclude", &request.exclude}}) {
        for (const auto& glob : *globs) {
            if (std::ranges::any_of(
                    images, [&](const ImageSpec& one) { return matches({glob}, one.name); }))
                continue;
            warnings.push_back(fmt::format("none of the {}{} images matched {} {:.200}",
                                           request.drain ? "pool's " : "", images.size(), option,
                                           shell_word(glob)));
        }
    }
    return warnings;
}

}  // namespace

Selection select_sources(const BatchRequest& request, const Planning& planning) {
    auto& storage = planning.storage;
    const auto require = [](bool holds, const char* what) {
        if (!holds) throw Error(code::bad_request, what);
    };
    require(int(!request.sources.empty()) + int(request.drain.has_value()) +
                    int(request.guest.has_value()) ==
                1,
            "a batch needs one of `sources`, `drain` and `guest`");
    require(request.move.source.name.empty() && request.move.name.empty() &&
                !request.move.hand_over && !request.move.adopt,
            "a batch's moves cannot have a `source`, a new `name`, `adopt` or a `hand_over`");
    if (!Window::parse(request.window).is_plain())
        require_level_2(planning.level, "a window with days or a time zone");
    auto trial = request.move;
    trial.source = {request.drain.value_or(PoolSpec{}), "any"};
    require_pool(storage, destination_of(trial, planning.config.types).pool);

    auto named = request.guest ? disks_of(*request.guest, planning) : request.sources;
    if (request.drain) {
        require_pool(storage, *request.drain);
        const auto listed = storage.list(*request.drain);
        for (const auto& image : listed.at(0).images) {
            if (!image.trashed && !MoveNames::move_of(image.name))
                named.push_back({*request.drain, image.name});
        }
    }
    auto warnings = idle_patterns(request, named);
    std::set<ImageSpec> seen;
    std::erase_if(named, [&](const ImageSpec& image) {
        return (!request.match.empty() && !matches(request.match, image.name)) ||
               matches(request.exclude, image.name) || !seen.insert(image).second;
    });
    if (named.size() <= max_unfinished_moves) return {std::move(named), std::move(warnings)};
    throw Error(code::too_many, fmt::format("that is {} images, and a batch takes {}", named.size(),
                                            max_unfinished_moves));
}

}  // namespace poolshift
