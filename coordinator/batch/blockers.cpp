// This file finds what still keeps a drained pool from being deleted.

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/batch/planner.hpp"
#include "poolshift/support/parallel.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

constexpr std::size_t threads = 16;

/// Leaves out clones in the same pool, which are reported themselves, and retired sources, which
/// the purge removes.
std::vector<std::string> children_elsewhere(const ImageRef& image, ImageReader& storage) {
    auto children = storage.children(image);
    std::erase_if(children, [&](const auto& child) {
        return child.starts_with(image.pool.name + "/") ||
               MoveNames::move_of(child.substr(child.rfind('/') + 1));
    });
    return children;
}

}  // namespace

std::vector<PoolBlocker> blockers_of(const PoolSpec& pool, const std::vector<BatchEntry>& entries,
                                     const RetiredIndex& retired, ImageReader& storage) {
    if (!storage.exists(pool)) return {};
    std::map<ImageSpec, std::string> reasons;
    for (const auto& entry : entries) {
        reasons[entry.source] =
            std::string(name_of(entry.state)) + (entry.reason ? ": " + entry.reason->message : "");
    }
    std::vector<PoolBlocker> blockers;
    std::size_t ours = 0;
    Time last{};
    for (const auto& part : storage.list(pool)) {
        std::vector<std::vector<std::string>> dependents(part.images.size());
        for_each_index(part.images.size(), threads, [&](std::size_t index) {
            const ImageRef image{part.pool, part.images[index].id};
            if (part.images[index].trashed && retired.find(image))
                dependents[index] = children_elsewhere(image, storage);
        });
        for (auto next = dependents.begin(); const auto& image : part.images) {
            const auto& children = *next++;
            const ImageSpec name{part.pool, image.name};
            const auto old = retired.find(ImageRef{part.pool, image.id});
            if (!image.trashed) {
                const auto known = reasons.find(name);
                blockers.push_back(
                    {name, known == reasons.end() ? "not in this batch" : known->second});
            } else if (!old) {
                blockers.push_back({name, "in the trash, where poolshift did not put it"});
            } else if (!children.empty()) {
                blockers.push_back(
                    {old->name,
                     fmt::format("retired, and still the parent of {:.500}; flatten or move them",
                                 join(children))});
            } else {
                ++ours;
                last = std::max(last, old->expires);
            }
        }
    }
    if (ours > 0) {
        blockers.push_back(
            {{},
             fmt::format(
                 "{} retired sources are in the trash; `poolshift purge` removes them from {} on",
                 ours, to_string(last))});
    }
    return blockers;
}

}  // namespace poolshift
