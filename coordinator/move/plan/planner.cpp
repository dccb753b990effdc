#include "coordinator/move/plan/planner.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/move/decide/methods/method.hpp"
#include "coordinator/move/plan/checks.hpp"
#include "coordinator/move/plan/monitor_names.hpp"
#include "coordinator/move/plan/owners.hpp"
#include "coordinator/move/plan/parents.hpp"
#include "coordinator/move/plan/placeholder.hpp"
#include "coordinator/move/plan/pool_settings.hpp"
#include "coordinator/move/plan/reconnect.hpp"
#include "coordinator/move/plan/twin.hpp"
#include "coordinator/move/plan/undo.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift {
namespace {

std::vector<PoolSpec> pools_of(const Plan& plan) {
    std::vector pools{plan.destination.pool};
    if (!plan.data_pool.empty())
        pools.push_back({pools[0].cluster, plan.data_pool, pools[0].space});
    return pools;
}

class Planner {
public:
    Planner(const ResolvedRequest& request, const Planning& planning, const Plan* parents_plan)
        : request_(request.asked),
          parents_plan_(parents_plan),
          planning_(planning),
          storage_(planning.storage),
          hosts_(planning.hosts),
          route_{.plan = {request_.source, request.destination, request.data_pool},
                 .destination = {request.destination, request_.monitors, request.credentials}} {}

    Planned run() {
        const auto& retired = planning_.retired;
        if (request_.undo) require_pool(storage_, plan().destination.pool);
        const auto undone =
            request_.undo ? std::optional(undone_by(request_, retired)) : std::nullopt;
        std::tie(route_.source, image_) = find_source(request_.source, storage_, retired);
        if (undone) reuse(*undone);
        check_pools();
        check_destination();
        if (!undone)
            choose_parent(route_, request_, image_,
                          {storage_, retired,
                           parents_plan_ != nullptr ? std::optional(parents_plan_->destination)
                                                    : std::nullopt});
        if (in_place() && !undone) require_change();
        if (const auto low = level_obstacle(request_, in_place(), planning_.level))
            throw Error(*low);
        const auto ancestors = ancestors_pools();
        if (!ancestors.empty() && needs_only_a_parent()) {
            if (auto planned = plan_following(request_, route_, image_, ancestors, planning_))
                return *planned;
        }
        const auto reports =
            hosts_.inventory({{request_.source.path(), plan().destination.path()}});
        const auto placement = place(request_, plan().destination, storage_.watchers(route_.source),
                                     reports, storage_.clusters());
        if (placement.refusal) throw Error(*placement.refusal);
        if (const auto odd = size_obstacle(request_.source, image_, placement)) throw Error(*odd);
        // Until an absent host answers, it is unknown whether its guests have a manager.
        if (!awaited_host(reports)) refuse_managed_image(request_, placement.attachments);
        // A workflow is waiting for this move, so refuse it rather than wait for a host.
        const bool awaited = request_.hand_over && !request_.asks_first();
        if (const auto host = awaited ? awaited_host(reports) : unknown_host(reports))
            throw Error(*host);
        // An undo unlocks the retired source, which was locked against a guest on an absent host.
        if (const auto host = unreachable_host(reports);
            host && undone && !storage_.lock_owners(undone->image).empty())
            throw Error(*host);
        note_delay(route_, placement, storage_);
        // This call throws for a qcow2 image that cannot be mirrored.
        if (placement.guest && placement.guest->disk->qcow2) storage_.qcow2_size(route_.source);
        // The overlay may be in the source's pool, and a rescue writes to that pool.
        if (placement.guest) require_uncached(storage_, request_.source.pool);
        check_guests_access(route_.destination, {.pools = pools_of(plan())}, ancestors, placement,
                            hosts_);
        check_releases(placement, hosts_);
        note_replaced(placement);
        describe(placement);
        check_space(placement);
        auto warnings = warn(placement, reports);
        for (const auto& warning : warnings) plan().notes.push_back("Warning: " + warning);
        return {route_,
                placement.delay,
                std::move(warnings),
                guests_of(placement, reports),
                {image_.size, image_.data_pool},
                changes_of(route_.destination, placement)};
    }

private:
    Plan& plan() { return route_.plan; }
    bool in_place() const { return route_.plan.destination == request_.source; }
    bool other_cluster() const {
        return route_.plan.destination.pool.cluster != request_.source.pool.cluster;
    }

    std::vector<PoolSpec> ancestors_pools() const {
        const auto& parent = reused_ ? reused_->parent : route_.destination_parent;
        if (!parent) return {};
        return parents_plan_ != nullptr && !reused_ ? pools_of(*parents_plan_)
                                                    : pools_read_through(parent->image, storage_);
    }

    bool keeps_data_pool() const {
        const auto& pool = request_.source.pool;
        return pool_with_data(pool, route_.plan.data_pool) ==
               pool_with_data(pool, image_.data_pool);
    }

    /// A request that names a method asks for a copy.
    bool needs_only_a_parent() const {
        return planning_.may_follow && in_place() && !reused_ && !request_.method &&
               keeps_data_pool() && route_.destination.is_only_a_name();
    }

    void note_replaced(const Placement& placement) {
        if (route_.destination.is_only_a_name() || placement.attachments.empty()) return;
        const auto& disk = *placement.guest.value_or(placement.attachments.front()).disk;
        route_.replaced = {request_.source, disk.source.monitors, disk.credentials};
    }

    /// What the request itself names comes first. Monitors that have left since are not put back.
    void put_back(const Location& replaced) {
        auto& location = route_.destination;
        if (!request_.credentials && replaced.credentials)
            location.credentials = replaced.credentials;
        if (!request_.monitors.empty()) return;
        const auto present = storage_.monitor_addresses(location.image.pool.cluster);
        if (std::ranges::none_of(
                replaced.monitors,
                [&](const Monitor& one) { return is_missing_from(one, present); }) &&
            cluster_of(replaced.monitors, storage_.clusters()) == location.image.pool.cluster)
            location.monitors = replaced.monitors;
    }

    void reuse(const Retired& undone) {
        reused_ = reusable(undone, request_, route_.source, image_, storage_);
        if (undone.replaced) put_back(*undone.replaced);
        route_.reused = undone.image;
        route_.reused_settings = reused_->settings;
        plan().data_pool = pool_with_data(undone.image.pool, reused_->data_pool).name;
        plan().notes.push_back(fmt::format(
            "It goes back onto the source that move {} retired. Only what differs is written.",
            undone.move));
    }

    void require_change() {
        const bool leaves_parent = image_.partly_flattened ||
                                   route_.destination_parent != image_.parent ||
                                   parents_plan_ != nullptr;
        if (keeps_data_pool() && !(request_.vacates() && leaves_parent))
            throw there_already(request_.source);
        plan().notes.emplace_back("The copy takes the image's own name, with a new id.");
    }

    void require_access(const PoolSpec& pool) {
        if (storage_.may_write(pool, std::nullopt)) return;
        throw Error(
            code::no_access, "the coordinator's Ceph user may not write to " + to_string(pool),
            "Run `ceph auth caps` with every pool, for the `user` in its poolshift.toml. The "
            "agents' user needs the pool too.");
    }

    void check_pools() {
        const auto& pool = plan().destination.pool;
        auto& data_pool = plan().data_pool;
        const bool makes_namespace = request_.vacates() && pool.space == request_.source.pool.space;
        require_pool(storage_, makes_namespace ? PoolSpec{pool.cluster, pool.name} : pool);
        require_access(pool);
        require_access(request_.source.pool);
        if (const auto flaw = storage_.unfit_for_images(pool, {})) throw Error(*flaw);
        require_uncached(storage_, pool);
        const bool asked = !data_pool.empty();
        if (!asked) data_pool = default_data_pool(storage_, request_.source, image_, pool);
        if (data_pool == pool.name) data_pool.clear();
        if (data_pool.empty()) return;
        require_pool(storage_, {pool.cluster, data_pool});
        require_access(pools_of(plan()).back());
        if (const auto flaw = storage_.unfit_for_images(pool, data_pool)) throw Error(*flaw);
        if (!asked) {
            plan().notes.push_back(fmt::format(
                "The data goes to {}, the rbd_default_data_pool of {}.", data_pool, pool.name));
        }
    }

    void check_destination() {
        const auto& destination = plan().destination;
        if (!in_place()) route_.placeholder = storage_.find(destination);
        if (route_.placeholder && !request_.adopt) {
            throw Error(code::name_taken, to_string(destination) + " exists already",
                        request_.undo ? "Rename that image."
                                      : "Choose another --name, or rename that image.");
        }
        if (route_.placeholder) {
            require_empty(storage_, *route_.placeholder, destination);
            if (storage_.inspect(*route_.placeholder).value_or(ImageInfo{}).size != image_.size) {
                throw Error(code::size_differs,
                            to_string(destination) + " is not of the source's size");
            }
        }
        if (!request_.monitors.empty())
            require_monitors_of(destination.pool.cluster, request_.monitors, storage_);
        if (other_cluster() && route_.destination.monitors.empty())
            route_.destination.monitors = storage_.monitors(destination.pool.cluster);
    }

    void describe(const Placement& placement) {
        describe_guests(route_, placement);
        auto& notes = plan().notes;
        if (!image_.snapshots.empty() && !reused_)
            notes.emplace_back("The snapshots get new ids and timestamps.");
        method_for(placement).add_notes(notes, {request_.source, plan().destination, route_.source,
                                                image_.size, placement, storage_});
        if (!image_.data_pool.empty() && plan().data_pool.empty() && !in_place() && !reused_) {
            notes.push_back(fmt::format(
                "The data pool {} does not carry over; --data-pool names one.", image_.data_pool));
        }
        if (const auto children = storage_.children(route_.source); !children.empty()) {
            notes.push_back(fmt::format(
                "The retired source is kept for as long as its children need it: {:.500}.",
                join(children)));
        }
    }

    std::vector<std::string> warn(const Placement& placement,
                                  const std::vector<HostReport>& reports) {
        std::vector<std::string> warnings;
        if (auto warning = manager_warning(request_, placement.attachments);
            warning && !keeps_its_address(request_, plan().destination))
            warnings.push_back(std::move(*warning));
        if (image_.parent && !route_.destination_parent && !request_.flatten &&
            !request_.keep_parent && !reused_) {
            warnings.push_back(to_string(request_.source) +
                               " is flattened, since its parent's snapshot is removed, in the "
                               "trash, or in another cluster.");
        }
        if (const auto absent = unasked_hosts(reports); !absent.empty()) {
            warnings.push_back(
                fmt::format("{:.500} could not be asked for the plan. Only the disks that were "
                            "last seen there wait for an answer.",
                            join(absent)));
        }
        if (auto warning = check_monitor_names(placement.attachments,
                                               storage_.clusters()[request_.source.pool.cluster]))
            warnings.push_back(std::move(*warning));
        const auto journal =
            planning_.config.coordinator.value_or(default_coordinator()).journal_pool;
        const auto journal_pool = to_string(journal);
        const auto has_journal = [&](const PoolSpec& pool) { return journal.holds(pool); };
        if (has_journal(request_.source.pool)) {
            warnings.push_back(journal_pool +
                               " holds poolshift's journal, which no move takes along. "
                               "Run `poolshift state move` before you delete that pool.");
        }
        if (std::ranges::any_of(pools_of(plan()), has_journal)) {
            warnings.push_back(journal_pool +
                               " holds poolshift's journal. If volumes fill it, or "
                               "reach its quota, no coordinator can lead.");
        }
        if (const auto removed = hosts_.removed_hosts(); !removed.empty())
            warnings.push_back(describe_removed(removed) +
                               ". A guest that is defined there will not find its disk.");
        return warnings;
    }

    void check_space(const Placement& placement) {
        const bool mirrors = placement.method == Method::mirror;
        const bool stays_a_clone =
            reused_ ? reused_->parent && image_.parent : route_.destination_parent.has_value();
        auto bytes = storage_.used_bytes(route_.source, !stays_a_clone || mirrors);
        auto head = std::min(bytes, image_.size);
        if (const auto& guest = placement.guest;
            mirrors && guest && !guest->disk->qcow2 &&
            (guest->disk->encrypted || !image_.valid_fast_diff) && head < image_.size) {
            head = image_.size;
            plan().notes.push_back(fmt::format(
                "QEMU sees no holes without fast-diff or through encryption, so the mirror writes "
                "all {}. The holes are freed again before the switch.",
                format_size(head)));
        }
        // A mirror writes the whole head, on top of the snapshots.
        if (mirrors) bytes = image_.snapshots.empty() ? head : bytes + head;
        plan().bytes_to_copy = plan().space_needed = bytes;
        // Only a comparison would tell how much has been overwritten. So an undo's estimate is the
        // lowest possible, and the move backs out if the pool fills up.
        if (reused_ && !mirrors)
            plan().space_needed -=
                std::min(bytes, storage_.used_bytes(route_.reused.value(), false));
        const auto pool = filled_pool(plan());
        Spaces spaces;
        look_up(spaces, pool, planning_.promised, storage_);
        plan().space_free = room_in(pool, planning_.promised, spaces);
        if (const auto lack = lack_of_room(pool, plan().space_needed, planning_.promised, spaces))
            throw Error(*lack);
    }

    const MoveRequest& request_;
    const Plan* parents_plan_;
    const Planning& planning_;
    ImageReader& storage_;
    Inspection& hosts_;

    Route route_;
    ImageInfo image_;
    std::optional<ImageInfo> reused_;
};

}  // namespace

Planned plan_move(const ResolvedRequest& request, const Planning& planning,
                  const Plan* parents_plan) {
    if (request.asked.reconnects()) return plan_reconnect(request.asked, planning);
    if (request.asked.prove.value_or(false)) return plan_proof(request, planning);
    refuse_cinder_volume(request.asked, planning.config.openstack_pools);
    return Planner(request, planning, parents_plan).run();
}

}  // namespace poolshift
