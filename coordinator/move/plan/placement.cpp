#include "coordinator/move/plan/placement.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "coordinator/move/plan/owners.hpp"
#include "coordinator/move/plan/pool_settings.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift {
namespace {

std::optional<std::string_view> unfit_under_qemu(const Disk& disk) {
    if (!disk.snapshot.empty()) return "an RBD snapshot, which QEMU cannot copy onto";
    if (!disk.raw && !disk.qcow2)
        return "a slice or a format other than raw and qcow2, which poolshift cannot compare";
    // libvirt 9.0 leaves the filter on the old image, and 11.3 does not.
    if (disk.extra.copies_on_read)
        return "a disk with copy_on_read, whose old image libvirt can leave open after a switch";
    if (disk.extra.librbd_encryption)
        return "a disk that librbd decrypts, whose copy QEMU cannot write";
    if (disk.extra.several_iothreads)
        return "a disk with several iothreads, whose writes can race with a block copy";
    return std::nullopt;
}

std::optional<Problem> attachment_obstacle(const Attachment& attachment, const MoveRequest& request,
                                           const ImageSpec& destination,
                                           const ClusterMap& clusters) {
    const auto& disk = *attachment.disk;
    const auto where = to_string(attachment);
    if (auto obstacle = manager_obstacle(attachment, request)) return obstacle;
    if (disk.definition == Definition::snapshot) {
        return Problem{
            code::domain_snapshot,
            fmt::format("{} names the image, and reverting to it would fail after the move",
                        where)};
    }
    for (const auto& source : disk.all_sources()) {
        if (!source.via || !names_image(source, request.source, clusters)) continue;
        constexpr auto ways = std::to_array<std::string_view>(
            {"as a device under /dev/rbd", "through a libvirt storage pool",
             "as its firmware's storage", "with QEMU's options or on its command line"});
        return Problem{code::indirect_disk,
                       fmt::format("{} names the image {}, which poolshift cannot change", where,
                                   ways.at(std::size_t(*source.via)))};
    }
    if (disk.job) return Problem{code::block_job, fmt::format("{} has a block job", where)};
    if (!names_image(disk.source, request.source, clusters) || !disk.backing.empty()) {
        return Problem{code::backing_chain,
                       fmt::format("{} has the image in a backing chain", where)};
    }
    if (!destination.pool.space.empty()) {
        return Problem{code::in_namespace,
                       fmt::format("{} cannot name an image in an RBD namespace: libvirt before "
                                   "11.6 passes none to QEMU",
                                   where)};
    }
    if (!attachment.live()) return std::nullopt;
    if (attachment.domain->extra.asleep)
        return Problem{code::guest_asleep, attachment.domain->name + " is asleep"};
    const auto what = unfit_under_qemu(disk);
    if (!what) return std::nullopt;
    return Problem{code::unsupported_disk,
                   fmt::format("{} shows the running guest {}", where, *what)};
}

/// Guests can share a destination only if all of their mirrors write the same bytes.
bool can_share(const Attachment& attachment) {
    return attachment.disk->read_only && attachment.disk->raw && !attachment.disk->encrypted;
}

Problem several_guests(const Attachment& one, const Attachment& other) {
    return Problem{
        code::several_guests,
        fmt::format("the image is open in both {} and {}", to_string(one), to_string(other)),
        "Detach it from all guests but one, or shut them off."};
}

/// In a move in place, the unfinished copy has the volume's name for a moment. Only the guard then
/// keeps a guest whose host has died from starting on the copy.
std::optional<Problem> unguarded_host(const std::vector<HostReport>& hosts) {
    const auto host = std::ranges::find(hosts, std::optional(false), &HostReport::guarded);
    if (host == hosts.end()) return std::nullopt;
    return Problem{code::unhealthy,
                   host->host +
                       " has no poolshift-guard hook, which a move in place or a "
                       "reconnect under a guest needs on every host",
                   "Run `poolshift-agent --deploy` there, and reload libvirtd or virtqemud."};
}

std::optional<std::string> mirror_reason(const Disk& disk) {
    if (disk.encrypted) return "the disk is encrypted, and an overlay would not be";
    if (disk.read_only) return "libvirt puts no overlay on a read-only disk";
    if (disk.shareable) return "libvirt puts no overlay on a shareable disk";
    if (disk.qcow2) return "an overlay could not be merged into a qcow2 image without QEMU";
    if (disk.unflushed) return "with cache='unsafe', QEMU would not flush the source";
    return std::nullopt;
}

void choose_method(Placement& placement, const MoveRequest& request) {
    if (!placement.guest) {
        placement.reason = "no guest has the image open, so none is paused";
        return;
    }
    const auto needs_mirror = mirror_reason(*placement.guest->disk);
    if (needs_mirror && placement.reconnects) {
        placement.refusal = Problem{
            code::unsupported_disk,
            "a running guest's disk is reconnected through an overlay, but " + *needs_mirror,
            "Reconnect it with its guest stopped or saved, or live-migrate the guest with the new "
            "values in its XML."};
        return;
    }
    placement.method = request.method.value_or(needs_mirror ? Method::mirror : Method::precopy);
    placement.reason = needs_mirror.value_or(
        request.method         ? "it was asked for"
        : placement.reconnects ? "QEMU opens the image again, and nothing is copied"
                               : "poolshift copies the disk, and QEMU only its last writes");
    if (needs_mirror && placement.method == Method::precopy) {
        placement.refusal = Problem{code::unfit_method, "precopy cannot serve: " + *needs_mirror};
    } else if (shortest_pause > request.max_pause_ms &&
               placement.guest->domain->state == DomainState::running) {
        placement.refusal = Problem{
            code::pause_too_short,
            fmt::format("the cutover needs a pause of about {}, and --max-pause is {}",
                        format_duration(shortest_pause), format_duration(request.max_pause_ms)),
            fmt::format("Give --max-pause {}ms or more.", 2 * shortest_pause.count())};
    }
}

std::optional<Problem> watcher_mismatch(const Placement& placement,
                                        const std::vector<std::string>& watchers,
                                        const std::vector<HostReport>& hosts) {
    if (placement.guest && watchers.empty()) {
        return Problem{code::no_watcher, fmt::format("{} names the image, and nothing has it open",
                                                     to_string(*placement.guest))};
    }
    const auto guests = std::max<std::size_t>(placement.readers.size(), placement.guest ? 1 : 0);
    if (watchers.size() <= guests) return std::nullopt;
    const auto absent = unasked_hosts(hosts);
    return Problem{
        code::unaccounted_watcher,
        fmt::format("the image is watched by {}, and the agents account for {}{}", join(watchers),
                    guests > 1    ? fmt::format("{} guests", guests)
                    : guests == 1 ? "one guest"
                                  : "no guest",
                    absent.empty() ? "" : fmt::format("; {:.300} cannot be asked", join(absent)))};
}

}  // namespace

std::optional<Problem> image_obstacle(const ImageSpec& name, const ImageInfo& image) {
    const auto spec = to_string(name);
    if (image.migrating) return Problem{code::image_migrating, spec + " is in an RBD migration"};
    if (image.grouped) {
        return Problem{code::image_in_group,
                       spec + " is in an RBD group, which the copy would not be"};
    }
    if (image.mirrored) {
        return Problem{code::image_mirrored,
                       spec + " is mirrored, and its peers would keep following the old image"};
    }
    for (const auto& [key, value] : image.settings.meta) {
        if (value.find('\0') == std::string::npos) continue;
        return Problem{code::binary_image_meta,
                       fmt::format("the image-meta '{}' of {} holds a NUL byte, which librbd's C "
                                   "interface cannot write",
                                   key, spec)};
    }
    if (image.journaled) {
        return Problem{code::image_journaled,
                       spec +
                           " has a journal or a dirty write cache, which may hold writes that its "
                           "objects lack",
                       fmt::format("Run `rbd feature disable {} journaling`, or flush the cache.",
                                   shell_word(name.path()))};
    }
    return cache_obstacle(name, image);
}

std::optional<Problem> unknown_cluster(const ImageSpec& source,
                                       const std::vector<HostReport>& hosts,
                                       const ClusterMap& clusters) {
    std::optional<Problem> found;
    const auto unclear = [&](const DiskSource& one) {
        return one.path == source.path() && !cluster_of(one.monitors, clusters);
    };
    for_each_attachment(hosts, [&](const Attachment& attachment) {
        if (std::ranges::any_of(attachment.disk->all_sources(), unclear))
            found = cluster_unclear(attachment, source.path());
    });
    return found;
}

Placement place(const MoveRequest& request, const ImageSpec& destination,
                const std::vector<std::string>& watchers, const std::vector<HostReport>& hosts,
                const ClusterMap& clusters) {
    Placement placement{.refusal = unknown_cluster(request.source, hosts, clusters),
                        .delay = awaited_host(hosts),
                        .attachments = attachments_of(request.source, hosts, clusters),
                        .reconnects = request.reconnects()};
    std::vector<Attachment> open;
    for (const auto& attachment : placement.attachments) {
        if (!placement.refusal)
            placement.refusal = attachment_obstacle(attachment, request, destination, clusters);
        if (!attachment.live()) continue;
        const auto twin = std::ranges::find_if(open, [&](const Attachment& other) {
            return other.domain->uuid == attachment.domain->uuid;
        });
        if (twin != open.end() && twin->host != attachment.host) {
            placement.delay =
                Problem{code::guest_migrating, attachment.domain->name + " is active on two hosts"};
            continue;
        }
        if (!open.empty() &&
            (twin != open.end() || !can_share(open.front()) || !can_share(attachment)))
            placement.refusal = several_guests(open.front(), attachment);
        open.push_back(attachment);
    }
    if (!open.empty()) placement.guest = open.front();
    if (open.size() > 1) placement.readers = open;
    const bool in_place = destination == request.source;
    // The guests' mirrors would need the copy to have the volume's name for as long as they run.
    if (open.size() > 1 && in_place) placement.refusal = several_guests(open[0], open[1]);
    if (!placement.refusal && placement.guest && in_place)
        placement.refusal = unguarded_host(hosts);
    if (const auto early = attachments_of(destination, hosts, clusters);
        !placement.refusal && !in_place && !early.empty()) {
        placement.refusal = Problem{
            code::destination_named,
            fmt::format("{} names {} already", to_string(early.front()), to_string(destination))};
    }
    if (!placement.refusal) choose_method(placement, request);
    // QEMU would have to open the empty copy by the volume's name, as any other client then could.
    if (!placement.refusal && in_place && placement.guest && placement.method == Method::mirror) {
        placement.refusal =
            Problem{code::unfit_method,
                    "a mirror cannot move a running guest's disk in place: " + placement.reason,
                    "Move it without --method, or to another --name, or with the guest stopped."};
    }
    if (!placement.delay) placement.delay = watcher_mismatch(placement, watchers, hosts);
    return placement;
}

/// QEMU rounds the size of a raw disk up, so its block copy fails. QEMU 11.1 even aborts.
/// No release is known to have mended either.
std::optional<Problem> size_obstacle(const ImageSpec& name, const ImageInfo& image,
                                     const Placement& placement) {
    constexpr std::uint64_t sector = 512;
    if (!placement.guest || placement.guest->disk->qcow2 || image.size % sector == 0)
        return std::nullopt;
    return Problem{code::unsupported_disk,
                   fmt::format("a running guest has {} open, whose {} bytes are no multiple of 512",
                               to_string(name), image.size),
                   fmt::format("Run `rbd resize --size {}B {}`, or move it with its guest off.",
                               image.size + sector - image.size % sector, shell_word(name.path()))};
}

std::optional<Problem> level_obstacle(const MoveRequest& request, bool in_place, int level) {
    if (!in_place || level >= 3) return std::nullopt;
    return Problem{code::needs_level_3,
                   fmt::format("{} needs the fleet at level 3",
                               request.reconnects() ? "a reconnect" : "a move in place")};
}

bool is_temporary(const Problem& refusal) {
    constexpr auto passing = std::array{
        code::block_job,     code::backing_chain, code::domain_snapshot, code::several_guests,
        code::indirect_disk, code::unhealthy,     code::guest_asleep,    code::image_locked};
    return std::ranges::count(passing, refusal.code, &Code::name) > 0;
}

}  // namespace poolshift
