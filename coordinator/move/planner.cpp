#include "coordinator/move/planner.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/move/methods/method.hpp"
#include "coordinator/move/monitor_names.hpp"
#include "coordinator/move/owners.hpp"
#include "coordinator/move/pool_settings.hpp"
#include "poolshift/model/codec.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift {
namespace {

constexpr Millis longest_max_pause = std::chrono::hours(1);
constexpr std::uint64_t least_bandwidth = 64 * kib;
/// It is written again with each checkpoint.
constexpr std::size_t max_request_bytes = 16 * kib;

/// The named type, or else what the types say of the pool's credentials.
VolumeType type_of(const MoveRequest& request, const VolumeTypes& types) {
    if (request.to) {
        VolumeType type{*request.to};
        for (const auto& [name, known] : types) {
            if (known.pool == type.pool && !type.credentials) type.credentials = known.credentials;
        }
        return type;
    }
    if (const auto found = types.find(request.type); found != types.end()) return found->second;
    std::vector<std::string> names;
    for (const auto& [name, type] : types) names.push_back(name);
    throw Error(code::unknown_type, fmt::format("there is no volume type '{}'", request.type),
                names.empty() ? "Add [types.NAME] to the coordinators' configuration."
                              : "The types are: " + join(names) + ".");
}

std::vector<VolumeUser> guests_of(const Placement& placement) {
    std::vector<VolumeUser> guests;
    for (const auto& [host, domain, disk] : placement.attachments) {
        // A domain's disks follow one another.
        const VolumeUser guest{domain->name, host->host, domain->active()};
        if (guests.empty() || guests.back() != guest) guests.push_back(guest);
    }
    return guests;
}

class Planner {
public:
    Planner(const MoveRequest& request, const Planning& planning)
        : request_(request),
          storage_(planning.storage),
          hosts_(planning.hosts),
          level_(planning.level),
          route_{
              .destination = {destination_of(request, planning.config.types), request.monitors}} {
        const auto type = type_of(request, planning.config.types);
        route_.destination.credentials =
            request.credentials ? request.credentials : type.credentials;
        plan().source = request.source;
        plan().destination = route_.destination.image;
        plan().data_pool = request.data_pool.empty() ? type.data_pool : request.data_pool;
    }

    Planned run(const RetiredIndex& retired, const std::string& journal_pool) {
        find_source(retired);
        check_pools();
        check_destination();
        choose_parent(retired);
        const auto reports =
            hosts_.inventory({{request_.source.path(), plan().destination.path()}});
        const auto placement =
            place(request_, plan().destination, image_, storage_.watchers(route_.source), reports,
                  storage_.clusters(), level_);
        if (placement.refusal) throw Error(*placement.refusal);
        if (placement.delay)
            note_delay(*placement.delay,
                       std::max<std::size_t>(placement.readers.size(), placement.guest ? 1 : 0));
        // It throws for one that cannot be mirrored.
        if (placement.guest && placement.guest->disk->qcow2) storage_.qcow2_size(route_.source);
        // The overlay lies there, and a rescue writes there.
        if (placement.guest) require_uncached(storage_, request_.source.pool);
        check_guests_access(placement);
        check_releases(placement);
        describe(placement);
        check_space(placement);
        auto warnings = warn(placement, journal_pool);
        for (const auto& warning : warnings) plan().notes.push_back("Warning: " + warning);
        return {route_,
                placement.delay,
                std::move(warnings),
                guests_of(placement),
                {image_.size, image_.data_pool}};
    }

private:
    Plan& plan() { return route_.plan; }
    bool other_cluster() const {
        return route_.plan.destination.pool.cluster != request_.source.pool.cluster;
    }

    void find_source(const RetiredIndex& retired) {
        require_pool(storage_, request_.source.pool);
        const auto source = storage_.find(request_.source);
        const auto image = source ? storage_.inspect(*source) : std::nullopt;
        if (!source || !image) {
            const auto name = to_string(request_.source);
            if (source) throw Error(code::unreadable_image, name + " cannot be opened");
            if (const auto old = retired.find(request_.source)) {
                throw Error(
                    code::no_such_image,
                    fmt::format("there is no image {}: it was {}", name, retired.whereabouts(*old)),
                    fmt::format("It was moved to {}.",
                                to_string(retired.latest(*old).location.image)));
            }
            throw Error(code::no_such_image, "there is no image " + name,
                        fmt::format("See `rbd ls {}`.", shell_word(request_.source.pool.name)));
        }
        route_.source = *source;
        image_ = *image;
        if (const auto obstacle = image_obstacle(request_.source, image_)) throw Error(*obstacle);
        // At level 1, two work snapshots exist at a time.
        if (level_ == 1 && image_.settings.snapshot_limit &&
            image_.snapshots.size() + 2 > *image_.settings.snapshot_limit) {
            throw Error(code::snapshot_limit,
                        to_string(request_.source) +
                            " has no room for two work snapshots under its snapshot limit");
        }
    }

    std::vector<PoolSpec> destination_pools() const {
        std::vector pools{route_.plan.destination.pool};
        if (!route_.plan.data_pool.empty())
            pools.push_back({pools[0].cluster, route_.plan.data_pool, pools[0].space});
        return pools;
    }

    void require_access(const PoolSpec& pool) {
        if (storage_.may_write(pool, std::nullopt)) return;
        throw Error(code::no_access,
                    "the coordinator's Ceph user may not write to " + to_string(pool),
                    "Extend its capabilities with `ceph auth caps`.");
    }

    void check_pools() {
        const auto& pool = plan().destination.pool;
        auto& data_pool = plan().data_pool;
        require_pool(storage_, pool);
        require_access(pool);
        require_access(request_.source.pool);
        if (const auto flaw = storage_.unfit_for_images(pool, {})) throw Error(*flaw);
        require_uncached(storage_, pool);
        const bool asked = !data_pool.empty();
        if (!asked) data_pool = default_data_pool(storage_, request_.source, image_, pool);
        if (data_pool == pool.name) data_pool.clear();
        if (data_pool.empty()) return;
        require_pool(storage_, {pool.cluster, data_pool});
        require_access(destination_pools().back());
        if (const auto flaw = storage_.unfit_for_images(pool, data_pool)) throw Error(*flaw);
        if (!asked) {
            plan().notes.push_back(fmt::format(
                "The data goes to {}, the rbd_default_data_pool of {}.", data_pool, pool.name));
        }
    }

    void check_destination() {
        const auto& destination = plan().destination;
        route_.placeholder = storage_.find(destination);
        if (route_.placeholder && !request_.adopt) {
            throw Error(code::name_taken, to_string(destination) + " exists already",
                        "Choose another --name, or rename that image.");
        }
        if (route_.placeholder) {
            require_empty(storage_, *route_.placeholder, destination);
            if (storage_.inspect(*route_.placeholder).value_or(ImageInfo{}).size != image_.size) {
                throw Error(code::size_differs,
                            to_string(destination) + " is not of the source's size");
            }
        }
        if (!request_.monitors.empty() &&
            cluster_of(request_.monitors, storage_.clusters()) != destination.pool.cluster) {
            throw Error(code::unknown_cluster, "those monitors are not known as the destination's",
                        "List them under `monitors` of their cluster in poolshift.toml.");
        }
        if (other_cluster() && request_.monitors.empty())
            route_.destination.monitors = storage_.monitors(destination.pool.cluster);
    }

    /// The parent's snapshot, or its copy if the parent has been moved: only an image that has a
    /// name can be cloned.
    std::optional<Parent> usable_parent(Parent parent, const RetiredIndex& retired) {
        while (const auto old = retired.find(parent.image)) {
            const auto copy =
                std::ranges::find(old->snapshots, parent.snapshot, &ReplayedSnapshot::source);
            if (copy == old->snapshots.end()) return std::nullopt;
            parent = {old->successor, copy->destination};
        }
        if (parent.image.pool.cluster != plan().destination.pool.cluster) return std::nullopt;
        const auto info = storage_.inspect(parent.image);
        if (!info || info->trashed || info->snapshot(parent.snapshot) == nullptr)
            return std::nullopt;
        plan().notes.push_back(fmt::format("It stays a clone, of {}@{}.",
                                           to_string(ImageSpec{parent.image.pool, info->name}),
                                           info->snapshot(parent.snapshot)->name));
        return parent;
    }

    void choose_parent(const RetiredIndex& retired) {
        if (image_.partly_flattened)
            plan().notes.emplace_back(
                "Its older snapshots read from a parent; their copies are flattened.");
        if (!image_.parent || request_.flatten) return;
        route_.source_parent = image_.parent;
        route_.destination_parent = usable_parent(*image_.parent, retired);
        if (route_.destination_parent) return;
        throw Error(code::parent_unavailable,
                    to_string(request_.source) +
                        " is a clone, and its parent's snapshot is removed, in the trash, or not "
                        "in the destination's cluster");
    }

    void note_delay(const Problem& delay, std::size_t guests) {
        const bool passing = delay.code == code::guest_migrating ||
                             (delay.code == code::unaccounted_watcher &&
                              storage_.live_watchers(route_.source).size() <= guests);
        if (!passing) throw Error(delay);
        if (delay.code == code::unaccounted_watcher) {
            plan().notes.emplace_back(
                "A watcher does not answer. The move waits the 30 s in which a dead client's watch "
                "lapses.");
        }
    }

    void check_guests_access(const Placement& placement) {
        std::vector<std::pair<std::string, Credentials>> asked;
        for (const auto& attachment : placement.attachments) {
            const auto credentials = route_.destination.credentials.value_or(
                attachment.disk->credentials.value_or(Credentials{}));
            const auto& host = attachment.host->host;
            if (std::ranges::count(asked, std::pair(host, credentials)) > 0) continue;
            asked.emplace_back(host, credentials);
            try {
                hosts_.check_access(host, {credentials, destination_pools()});
            } catch (const Error& error) {
                throw Error({error.code()}, fmt::format("on {}, {}", host, error.what()),
                            error.problem().remedy);
            }
        }
    }

    void check_releases(const Placement& placement) {
        // Only this method has no block copy with synchronous writes.
        if (level_ == 1 && placement.method == Method::precopy) return;
        for (const auto& attachment : placement.attachments) {
            const auto& host = attachment.host->host;
            const auto stack = attachment.live() ? hosts_.stack(host) : std::nullopt;
            if (const auto hazard = stack ? block_copy_hazard(*stack) : std::nullopt)
                throw Error({hazard->code}, fmt::format("on {}, {}", host, hazard->message),
                            hazard->remedy);
        }
    }

    void describe(const Placement& placement) {
        plan().method = placement.method;
        plan().reason = placement.reason;
        auto& notes = plan().notes;
        if (placement.guest) {
            plan().host = placement.guest->host->host;
            plan().domain = placement.guest->domain->name;
            plan().shortest_pause_ms = expected_pause(placement, image_.size, level_);
        }
        if (!image_.snapshots.empty())
            notes.emplace_back("The snapshots get new ids and timestamps.");
        method_for(placement, level_)
            .add_notes(notes,
                       {request_.source, plan().destination, image_.size, placement, storage_});
        if (!image_.data_pool.empty() && plan().data_pool.empty()) {
            notes.push_back(fmt::format(
                "The data pool {} does not carry over; --data-pool names one.", image_.data_pool));
        }
        if (const auto children = storage_.children(route_.source); !children.empty()) {
            notes.push_back(fmt::format(
                "The retired source is kept for as long as its children need it: {:.500}.",
                join(children)));
        }
    }

    std::vector<std::string> warn(const Placement& placement, const std::string& journal_pool) {
        std::vector<std::string> warnings;
        if (auto warning = manager_warning(request_, placement.attachments))
            warnings.push_back(std::move(*warning));
        if (auto warning = check_monitor_names(placement.attachments,
                                               storage_.clusters()[request_.source.pool.cluster]))
            warnings.push_back(std::move(*warning));
        const auto has_journal = [&](const PoolSpec& pool) {
            return pool.cluster == default_cluster && pool.name == journal_pool;
        };
        if (has_journal(request_.source.pool)) {
            warnings.push_back(journal_pool +
                               " holds poolshift's journal, which no move takes along. "
                               "Do not delete that pool when its images have gone.");
        }
        if (std::ranges::any_of(destination_pools(), has_journal)) {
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
        auto bytes = storage_.used_bytes(route_.source, !route_.destination_parent || mirrors);
        auto head = std::min(bytes, image_.size);
        if (const auto& guest = placement.guest;
            mirrors && guest && !guest->disk->qcow2 &&
            (guest->disk->encrypted || !image_.valid_fast_diff) && head < image_.size) {
            head = image_.size;
            plan().notes.push_back(fmt::format(
                "QEMU sees no holes without fast-diff or through encryption, so the mirror writes "
                "all {}. {}",
                format_size(head),
                level_ > 1 ? "The holes are freed again before the switch."
                           : "At level 1 the copy stays that large."));
        }
        // The head is written whole, on top of the snapshots.
        if (mirrors) bytes = image_.snapshots.empty() ? head : bytes + head;
        plan().bytes_to_copy = plan().space_needed = bytes;
        const auto pool = destination_pools().back();
        plan().space_free = storage_.space(pool).free;
        if (plan().space_needed <= plan().space_free) return;
        throw Error(code::no_space,
                    fmt::format("the move needs up to {}, and {} has {} free",
                                format_size(plan().space_needed), pool.name,
                                format_size(plan().space_free)),
                    "Free space in that pool, or raise its quota.");
    }

    const MoveRequest& request_;
    ImageReader& storage_;
    Inspection& hosts_;
    int level_;
    Route route_;
    ImageInfo image_;
};

}  // namespace

ImageSpec destination_of(const MoveRequest& request, const VolumeTypes& types) {
    const auto require = [](bool holds, const char* what) {
        if (!holds) throw Error(code::bad_request, what);
    };
    require(!request.source.name.empty(), "a move needs a source");
    require(request.to.has_value() == request.type.empty() &&
                (!request.to || !request.to->name.empty()),
            "a move needs either `to` or `type`");
    require(request.max_pause_ms > Millis(0) && request.max_pause_ms <= longest_max_pause,
            "the longest pause must be from 1ms to 1h");
    check_bandwidth(request.bandwidth);
    require(!request.credentials || (!request.credentials->user.empty() &&
                                     request.credentials->secret_uuid.empty() !=
                                         request.credentials->secret_usage.empty()),
            "credentials need a `user`, and one of `secret_uuid` and `secret_usage`");
    require(encode(request).size() <= max_request_bytes,
            "a move's fields may hold 16 KiB together");
    if (!request.data_pool.empty()) check_name("data pool", request.data_pool);
    ImageSpec destination{type_of(request, types).pool,
                          request.name.empty() ? request.source.name : request.name};
    check_name("image", destination.name);
    require(!MoveNames::move_of(request.source.name) && !MoveNames::move_of(destination.name),
            "that name belongs to a move of poolshift's own");
    if (destination == request.source) {
        throw Error(code::same_place, to_string(destination) + " is there already",
                    "Choose another pool, or another --name.");
    }
    return destination;
}

Planned plan_move(const MoveRequest& request, const Planning& planning) {
    refuse_cinder_volume(request, planning.config.openstack_pools);
    const auto own = planning.config.coordinator.value_or(default_coordinator());
    return Planner(request, planning).run(planning.retired, own.journal_pool);
}

void require_level_2(int level, std::string_view what) {
    if (level >= 2) return;
    throw Error(code::needs_level_2,
                fmt::format("{} needs the fleet at level 2, and it is at 1", what));
}

void check_bandwidth(std::uint64_t bandwidth) {
    if (bandwidth == 0 || (bandwidth >= least_bandwidth && bandwidth <= tib)) return;
    throw Error(code::bad_request, "the bandwidth must be from 64K to 1T a second, or 0");
}

void require_pool(PoolReader& storage, const PoolSpec& pool) {
    if (storage.exists(pool)) return;
    throw Error(code::no_such_pool,
                fmt::format("there is no {} {}", pool.space.empty() ? "pool" : "namespace",
                            to_string(pool)));
}

bool is_empty(ImageReader& storage, const ImageRef& image) {
    const auto info = storage.inspect(image);
    return !info || (info->snapshots.empty() && !info->parent && !image_obstacle({}, *info) &&
                     storage.watchers(image).empty() && storage.used_bytes(image, false) == 0);
}

void require_empty(ImageReader& storage, const ImageRef& image, const ImageSpec& name) {
    if (is_empty(storage, image)) return;
    throw Error(code::name_taken,
                to_string(name) + " cannot be adopted: it has data, snapshots or a watcher",
                "Name an empty image that nothing has open.");
}

}  // namespace poolshift
