#include "coordinator/move/placement.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "poolshift/model/text.hpp"

namespace poolshift {
namespace {

// Somewhat slower than the lab (docs/measurements.md). A cutover that overruns anyway backs out,
// and the comparison that follows costs far more than another round would have.
constexpr Millis fixed_pause{400};
constexpr std::uint64_t pause_ms_per_tib = 15;
constexpr std::uint64_t extents_per_second = 1250;
constexpr std::uint64_t bytes_per_second = 100 * mib;

Problem problem(const char* code, std::string message, std::string remedy) {
    return {code, std::move(message), std::move(remedy)};
}

std::optional<Problem> attachment_obstacle(const Attachment& attachment, const MoveRequest& request,
                                           const ImageSpec& destination,
                                           const ClusterMap& clusters) {
    const auto& disk = *attachment.disk;
    const auto where = to_string(attachment);
    if (attachment.domain->managed_by_nova && !request.may_move_nova(attachment.domain->uuid)) {
        return problem("nova-domain",
                       fmt::format("{} belongs to Nova, which would put it back on the old image "
                                   "at its next hard reboot",
                                   where),
                       request.source.name.starts_with(attachment.domain->uuid)
                           ? "Nova cannot swap an ephemeral disk. Follow \"An ephemeral disk\" in "
                             "docs/openstack.md."
                           : "Run `poolshift retype VOLUME-ID --type CINDER-TYPE`, with "
                             "OpenStack's OS_* variables set.");
    }
    if (disk.definition == Definition::snapshot) {
        return problem(
            "domain-snapshot",
            fmt::format("{} names the image, and reverting to it would fail after the move", where),
            "Remove the domain's snapshots with `virsh snapshot-delete`.");
    }
    if (disk.job) {
        return problem("block-job", fmt::format("{} has a block job", where),
                       "Let it finish, or end it with `virsh blockjob --abort`.");
    }
    if (!names_image(disk.source, request.source, clusters) || !disk.backing.empty()) {
        return problem("backing-chain", fmt::format("{} has the image in a backing chain", where),
                       "Merge the chain with `virsh blockcommit`.");
    }
    if (!destination.pool.space.empty()) {
        return problem(
            "namespace",
            fmt::format(
                "{} cannot name an image in an RBD namespace: libvirt 9 passes none to QEMU",
                where),
            "Choose a destination without a namespace, or detach the disk.");
    }
    if (attachment.live() && (!disk.raw || !disk.snapshot.empty())) {
        return problem(
            "unsupported-disk",
            fmt::format("{} shows the guest {}, which libvirt cannot switch while it runs", where,
                        disk.raw ? "an RBD snapshot" : "a slice or a format other than raw"),
            "Shut the guest off, or save it with `virsh managedsave`, and move again.");
    }
    return std::nullopt;
}

std::optional<Problem> unknown_cluster(const ImageSpec& source,
                                       const std::vector<HostReport>& hosts,
                                       const ClusterMap& clusters) {
    std::optional<Problem> found;
    const auto unclear = [&](const DiskSource& one) {
        return one.path == source.path() && !cluster_of(one.monitors, clusters);
    };
    for_each_attachment(hosts, [&](const Attachment& attachment) {
        if (std::ranges::none_of(attachment.disk->all_sources(), unclear)) return;
        found = problem("unknown-cluster",
                        fmt::format("{} names {}, and its monitors do not tell in which cluster",
                                    to_string(attachment), source.path()),
                        "Correct the XML, or list its monitors under `monitors` of their cluster "
                        "in poolshift.toml.");
    });
    return found;
}

std::optional<std::string> mirror_reason(const ImageInfo& image, const Disk& disk) {
    if (disk.encrypted) return "the disk is encrypted, and an overlay would not be";
    if (disk.read_only) return "libvirt puts no overlay on a read-only disk";
    if (disk.shareable) return "libvirt puts no overlay on a shareable disk";
    if (!image.valid_fast_diff) return "the image has no valid fast-diff";
    return std::nullopt;
}

void choose_method(Placement& placement, const MoveRequest& request, const ImageInfo& image) {
    if (!placement.guest) {
        placement.reason = "no guest has the image open, so none is paused";
        return;
    }
    const auto needs_mirror = mirror_reason(image, *placement.guest->disk);
    placement.method = request.method.value_or(needs_mirror ? Method::mirror : Method::precopy);
    placement.reason = needs_mirror.value_or(
        request.method ? "it was asked for" : "the guest stays on the source until the last diff");
    if (placement.method == Method::mirror) return;
    if (needs_mirror) {
        placement.refusal =
            problem("method", "precopy cannot serve: " + *needs_mirror, "Leave out --method.");
    } else if (const auto pause = estimate_pause(image.size);
               pause > request.max_pause_ms &&
               placement.guest->domain->state == DomainState::running) {
        placement.refusal = problem(
            "pause-too-short",
            fmt::format(
                "the cutover of an image of {} needs a pause of about {}, and --max-pause is {}",
                format_size(image.size), format_duration(pause),
                format_duration(request.max_pause_ms)),
            fmt::format("Give --max-pause {}ms or more.", (pause + fixed_pause).count()));
    }
}

std::optional<Problem> watcher_mismatch(const Placement& placement,
                                        const std::vector<std::string>& watchers) {
    if (placement.guest && watchers.empty()) {
        return problem(
            "no-watcher",
            fmt::format("{} names the image, and nothing has it open", to_string(*placement.guest)),
            "Run `poolshift verify`: the guest may be writing to another image.");
    }
    if (watchers.size() <= (placement.guest ? 1U : 0U)) return std::nullopt;
    return problem(unaccounted_watcher,
                   fmt::format("the image is watched by {}, and the agents account for {}",
                               join(watchers), placement.guest ? "one guest" : "no guest"),
                   "Unmap or close it there, or run an agent on that host.");
}

}  // namespace

std::optional<Problem> image_obstacle(const ImageSpec& name, const ImageInfo& image) {
    const auto spec = to_string(name);
    if (image.migrating) {
        return problem("image-migrating", spec + " is in an RBD migration",
                       "Finish it with `rbd migration execute` and `commit`, or abort it.");
    }
    if (image.grouped) {
        return problem("image-in-group", spec + " is in an RBD group, which the copy would not be",
                       "Take it out with `rbd group image remove`.");
    }
    if (image.mirrored) {
        return problem("image-mirrored",
                       spec + " is mirrored, and its peers would keep following the old image",
                       "Run `rbd mirror image disable`.");
    }
    for (const auto& [key, value] : image.settings.meta) {
        if (value.find('\0') == std::string::npos) continue;
        return problem("binary-image-meta",
                       fmt::format("the image-meta '{}' of {} holds a NUL byte, which librbd's C "
                                   "interface cannot write",
                                   key, spec),
                       "Remove it with `rbd image-meta remove`, and set it again after the move.");
    }
    if (image.journaled) {
        return problem("image-journaled",
                       spec +
                           " has a journal or a dirty write cache, which may hold writes that its "
                           "objects lack",
                       "Run `rbd feature disable IMAGE journaling`, or flush the cache.");
    }
    return std::nullopt;
}

std::optional<Problem> unreachable_host(const std::vector<HostReport>& hosts) {
    for (const auto& host : hosts) {
        if (!host.failure) continue;
        return problem("host-unreachable",
                       fmt::format("{} cannot be asked, and may hold the image: {}", host.host,
                                   host.failure->message),
                       fmt::format("Start its agent and libvirtd. If the host is gone for good, "
                                   "run `poolshift fleet remove {}`.",
                                   shell_word(host.host)));
    }
    return std::nullopt;
}

Placement place(const MoveRequest& request, const ImageSpec& destination, const ImageInfo& source,
                const std::vector<std::string>& watchers, const std::vector<HostReport>& hosts,
                const ClusterMap& clusters) {
    Placement placement{.refusal = unknown_cluster(request.source, hosts, clusters),
                        .delay = unreachable_host(hosts),
                        .attachments = attachments_of(request.source, hosts, clusters)};
    for (const auto& attachment : placement.attachments) {
        if (!placement.refusal)
            placement.refusal = attachment_obstacle(attachment, request, destination, clusters);
        if (!attachment.live()) continue;
        if (!placement.guest) {
            placement.guest = attachment;
        } else if (attachment.domain->uuid == placement.guest->domain->uuid &&
                   attachment.host != placement.guest->host) {
            placement.delay =
                problem("guest-migrating", attachment.domain->name + " is active on two hosts",
                        "Let its live migration end.");
        } else {
            placement.refusal =
                problem("several-guests",
                        fmt::format("the image is open in both {} and {}",
                                    to_string(*placement.guest), to_string(attachment)),
                        "Detach it from all guests but one, or shut them off.");
        }
    }
    if (const auto early = attachments_of(destination, hosts, clusters);
        !placement.refusal && !early.empty()) {
        placement.refusal = problem(
            "destination-named",
            fmt::format("{} names {} already", to_string(early.front()), to_string(destination)),
            "Correct that XML, or choose another --name.");
    }
    if (!placement.refusal) choose_method(placement, request, source);
    if (!placement.delay) placement.delay = watcher_mismatch(placement, watchers);
    return placement;
}

Millis estimate_pause(std::uint64_t image_size, const Backlog& backlog) {
    const auto work = image_size / gib * pause_ms_per_tib / kib +
                      backlog.extents * 1000 / extents_per_second +
                      backlog.bytes * 1000 / bytes_per_second;
    return fixed_pause + backlog.scan_time + Millis(work);
}

IoLimits throttled_limits(const IoLimits& original, Millis spare_pause, int step) {
    // A round lasts a few seconds, and its backlog should fill half of the spare time.
    constexpr std::uint64_t round_seconds = 3;
    const auto share = [&](std::uint64_t per_second, std::uint64_t least) {
        return std::max(least,
                        (per_second * std::uint64_t(spare_pause.count()) / 1000 / round_seconds) >>
                            unsigned(step));
    };
    // libvirt refuses a write limit beside a total one.
    const auto lower = [](std::uint64_t& writes, std::uint64_t& total, std::uint64_t wanted) {
        auto& limit = total > 0 ? total : writes;
        limit = limit > 0 ? std::min(limit, wanted) : wanted;
    };
    IoLimits limits = original;
    lower(limits.write_iops, limits.total_iops, share(extents_per_second, 20));
    lower(limits.write_bytes, limits.total_bytes, share(bytes_per_second, mib));
    return limits;
}

}  // namespace poolshift
