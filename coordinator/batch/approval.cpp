#include "coordinator/batch/approval.hpp"

#include <fmt/core.h>

#include <set>

#include "poolshift/support/text.hpp"

namespace poolshift {

Details facts_of(const PlannedEntry& planned) {
    const auto& [route, delay, warnings, guests, source, changes] = planned.made;
    std::set<std::string> domains;
    for (const auto& guest : guests) domains.insert(guest.domain);
    return {{"id", route.source.id},
            {"size", std::to_string(source.size)},
            {"destination", to_string(route.plan.destination)},
            {"data pool", route.plan.data_pool},
            {"work", std::string(name_of(route.plan.work.value_or(Work::move)))},
            {"parent", route.destination_parent ? "kept" : "none"},
            {"guests", join({domains.begin(), domains.end()})},
            {"changes", join({changes.begin(), changes.end()})}};
}

std::vector<ImageSpec> only_approved(const std::vector<BatchEntry>& approved,
                                     const std::vector<ImageSpec>& present,
                                     std::vector<std::string>& warnings) {
    std::set<ImageSpec> listed;
    std::vector<ImageSpec> taken;
    for (const auto& entry : approved) {
        if (listed.insert(entry.source).second && entry.state == EntryState::planned)
            taken.push_back(entry.source);
    }
    for (const auto& image : present) {
        if (!listed.contains(image))
            warnings.push_back(to_string(image) + " is not in the plan, and is left out");
    }
    return taken;
}

void refuse_if_changed(PlannedEntry& planned, const BatchEntry& approved) {
    auto before = approved.facts.value_or(Details());
    std::vector<std::string> changes;
    for (const auto& [name, now] : facts_of(planned)) {
        if (before[name] != now)
            changes.push_back(
                fmt::format("{} was '{:.200}', and is '{:.200}'", name, before[name], now));
    }
    if (!changes.empty())
        planned.entry.refuse(
            {code::plan_changed, "it has changed since the plan: " + join(changes, "; ")});
}

}  // namespace poolshift
