#include "coordinator/move/plan/twin.hpp"

#include <fmt/core.h>

#include "coordinator/move/plan/checks.hpp"
#include "poolshift/model/managers.hpp"

namespace poolshift {

Planned plan_proof(const ResolvedRequest& request, const Planning& planning) {
    auto& storage = planning.storage;
    const auto& name = request.asked.source;
    const auto& there = request.destination;
    if (planning.level < 3)
        throw Error(code::needs_level_3, "the proof of a copy needs the fleet at level 3");
    const auto [source, image] = find_source(name, storage, planning.retired);
    const auto* snapshot = image.snapshot_named(glance_snapshot);
    if (snapshot == nullptr || there.pool.cluster == name.pool.cluster) {
        throw Error(code::managed_image,
                    fmt::format("{} is no finished image of Glance's that goes to another cluster",
                                to_string(name)),
                    "Let its upload end. If it is someone else's, move it with --behind-manager.");
    }
    require_pool(storage, there.pool);
    const auto copy = storage.find(there);
    const auto info = (copy ? storage.inspect(*copy) : std::nullopt).value_or(ImageInfo{});
    const auto* copied = info.snapshot_named(glance_snapshot);
    if (!copy || copied == nullptr) {
        throw Error(
            code::no_glance_copy,
            fmt::format("Glance has not copied {} to {}", to_string(name), to_string(there.pool)),
            fmt::format("Run `glance image-import {} --import-method copy-image --stores STORE`, "
                        "with Glance's store on that pool.",
                        name.name));
    }
    const Route route{
        .plan = {.source = name,
                 .destination = there,
                 .reason = "Glance's own copy is compared with it, and becomes its clones' parent",
                 .work = Work::prove},
        .source = source,
        .destination = {there},
        .source_parent = Parent{source, snapshot->id},
        .destination_parent = Parent{*copy, copied->id}};
    if (storage.twin_of({source, snapshot->id}, there.pool.cluster) == route.destination_parent)
        throw Error(code::same_place, to_string(there) + " has been proved equal to it");
    return {route};
}

}  // namespace poolshift
