// These rules find what is wrong with one disk in a domain's live or persistent XML.

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/audit/catalog.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

class DiskAudit {
public:
    DiskAudit(const Catalog& catalog, const Attachment& attachment, std::vector<Diagnosis>& found)
        : catalog_(catalog), attachment_(attachment), disk_(*attachment.disk), found_(found) {}

    void run() {
        check_user();
        const auto sources = disk_.all_sources();
        if (std::ranges::any_of(sources, [&](const DiskSource& source) {
                const auto spec = catalog_.resolve(source);
                return spec && catalog_.in_move(*spec);
            })) {
            return;
        }
        for (const auto& source : sources) check_source(source);
        if (!attachment_.live()) return;
        check_top();
        const auto spec = disk_.source.path.empty() ? std::nullopt : catalog_.resolve(disk_.source);
        if (!spec) return;
        check_persistent(*spec);
        if (disk_.job && disk_.job->ready) {
            add("abandoned-block-job", Severity::warning, *spec,
                fmt::format("{} has a finished {} job to {} that nobody has ended", where(),
                            disk_.job->kind, disk_.job->target.path),
                "End it with `virsh blockjob --abort` to stay on this image, or `--pivot` to "
                "switch.");
        }
    }

private:
    std::string where() const { return to_string(attachment_); }

    Diagnosis& add(const char* code, Severity severity, const ImageSpec& image, std::string message,
                   std::string remedy) {
        auto& diagnosis = found_.emplace_back(Diagnosis{{code,
                                                         severity,
                                                         image,
                                                         attachment_.host->host,
                                                         attachment_.domain->name,
                                                         std::move(message),
                                                         {},
                                                         std::move(remedy)}});
        for (const auto* entry : catalog_.namesakes(image.name)) {
            diagnosis.finding.evidence.push_back(entry->describe());
            diagnosis.involves.push_back(entry->spec);
        }
        return diagnosis;
    }

    Mend repoint(const ImageSpec& from, Location to) const {
        return {.kind = Mend::Kind::repoint,
                .host = attachment_.host->host,
                .domain_name = attachment_.domain->name,
                .repoint = {attachment_.domain->uuid,
                            {from, std::move(to), catalog_.facts().clusters}}};
    }

    /// Makes a definition that names `from` name what this running disk has.
    Mend repoint_to_live(const ImageSpec& from, const ImageSpec& live) const {
        Location to{live};
        if (from.pool.cluster != live.pool.cluster) to.monitors = disk_.source.monitors;
        const auto* persistent = attachment_.domain->disk(Definition::persistent, disk_.target);
        if (persistent != nullptr && persistent->credentials != disk_.credentials)
            to.credentials = disk_.credentials;
        return repoint(from, to);
    }

    std::optional<ImageSpec> persistent_spec() const {
        const auto* persistent = attachment_.domain->disk(Definition::persistent, disk_.target);
        return persistent == nullptr ? std::nullopt : catalog_.resolve(persistent->source);
    }

    void check_source(const DiskSource& source) {
        const auto spec = catalog_.resolve(source);
        if (!spec) {
            add("unknown-cluster", Severity::unknown, {},
                fmt::format("{} names {} at monitors [{}], which tell no configured cluster",
                            where(), source.path, to_string(source.monitors)),
                "If those monitors are gone, the guest cannot start: list them under their "
                "cluster's "
                "`former_monitors`, and run `poolshift reconnect`. If they are another cluster's, "
                "configure it.");
            return;
        }
        if (!catalog_.was_surveyed(spec->pool) || is_other_reading(source, *spec)) return;
        check_monitors(source, *spec);
        // The kernel sets no watch on what it maps read-only.
        const bool unwatched = source.via == Via::device && disk_.read_only;
        if (attachment_.live() && !unwatched) {
            check_open(*spec);
        } else if (catalog_.named(*spec) == nullptr && !explained_by_live_disk(source)) {
            report_missing(*spec);
        }
    }

    /// A device name that ends like a partition's can mean two images. Returns whether `spec` is
    /// the wrong one.
    bool is_other_reading(const DiskSource& source, const ImageSpec& spec) const {
        if (source.via != Via::device || catalog_.named(spec) != nullptr) return false;
        return std::ranges::any_of(disk_.all_sources(), [&](const DiskSource& other) {
            const auto image = catalog_.resolve(other);
            return other.via == Via::device && image && catalog_.named(*image) != nullptr &&
                   (other.path.starts_with(source.path + "-part") ||
                    source.path.starts_with(other.path + "-part"));
        });
    }

    /// The live disk's findings cover the sources that both definitions share, and the case of two
    /// different images at the top of the chain.
    bool explained_by_live_disk(const DiskSource& source) const {
        const auto* live = attachment_.domain->disk(Definition::live, disk_.target);
        return disk_.definition == Definition::persistent && live != nullptr &&
               ((source == disk_.source && !live->source.path.empty()) ||
                std::ranges::count(live->all_sources(), source.path, &DiskSource::path) > 0);
    }

    /// Reports a disk that has an RBD image at the top of its chain in only one definition.
    void check_top() {
        const auto* defined = attachment_.domain->disk(Definition::persistent, disk_.target);
        if (defined == nullptr || defined->source.path.empty() == disk_.source.path.empty()) return;
        const bool on_image = defined->source.path.empty();
        const auto image = catalog_.resolve(on_image ? disk_.source : defined->source);
        add("xml-mismatch", Severity::critical, image.value_or(ImageSpec{}),
            fmt::format("{} writes to {}, and after a restart the guest would use {}", where(),
                        on_image ? disk_.source.path : "a local overlay",
                        on_image ? "a local file" : defined->source.path),
            "Do not restart it. Merge the chain with `virsh blockcommit`, or correct the "
            "persistent XML.");
    }

    std::string reconnect_command() const {
        return "poolshift reconnect --domain " + shell_word(attachment_.domain->name);
    }

    /// A disk with no <auth> logs in as admin, with the host's keyring.
    void check_user() {
        const auto& user = catalog_.facts().without_user;
        const bool logs_in = disk_.credentials || !disk_.source.via;
        if (!user || !logs_in || disk_.credentials.value_or(Credentials{"admin"}).user != *user)
            return;
        const auto sources = disk_.all_sources();
        add("old-user", Severity::critical,
            sources.empty() ? ImageSpec{} : catalog_.resolve(sources.front()).value_or(ImageSpec{}),
            fmt::format("{} logs in as the Ceph user {}", where(), *user),
            fmt::format("Run `{} --user NAME --secret-uuid UUID`.", reconnect_command()));
    }

    /// A running guest learns of new monitors by itself, but a migration starts from its live XML.
    void check_monitors(const DiskSource& source, const ImageSpec& spec) {
        const auto& facts = catalog_.facts();
        const auto current = facts.survey.monitors.find(spec.pool.cluster);
        if (current == facts.survey.monitors.end()) return;
        auto gone = source.monitors;
        const auto is_gone = [&](const Monitor& one) {
            return is_missing_from(one, current->second);
        };
        std::erase_if(gone, std::not_fn(is_gone));
        if (gone.empty()) return;
        const bool all = gone.size() == source.monitors.size();
        const bool next_start = !attachment_.live() || !attachment_.domain->persistent;
        auto& diagnosis = add(
            "stale-monitors", all && next_start ? Severity::critical : Severity::warning, spec,
            fmt::format("{} lists monitors that the cluster does not have: {}{}", where(),
                        to_string(gone),
                        !all                 ? ""
                        : attachment_.live() ? "; it lists no other, so the guest cannot migrate"
                                             : "; it lists no other, so the guest cannot start"),
            fmt::format("Run `{}`.", reconnect_command()));
        const auto present = facts.monitors.find(spec.pool.cluster);
        if (attachment_.live()) {
            diagnosis.note = "Only `poolshift reconnect` changes a running guest.";
        } else if (disk_.definition != Definition::snapshot && !source.via &&
                   present != facts.monitors.end() &&
                   std::ranges::none_of(present->second, is_gone)) {
            diagnosis.mends.push_back(repoint(spec, {spec, present->second}));
        }
    }

    void report_missing(const ImageSpec& spec) {
        const auto retired = catalog_.retired().find(spec);
        // Once another image has had the name, the move says nothing about this disk.
        if (!retired || !retired->guarded) {
            add("missing-image", Severity::critical, spec,
                fmt::format("{} names {}, which does not exist", where(), to_string(spec)),
                "Find the image that has the guest's latest writes before you change the XML or "
                "empty the trash.")
                .note =
                "Nothing has a copy open, so poolshift cannot tell which is the good one. Compare "
                "`rbd info` of each.";
            return;
        }
        const auto latest = catalog_.retired().latest(*retired);
        auto& diagnosis =
            add("retired-image", Severity::critical, spec,
                fmt::format("{} names {}, which was moved to {}", where(), to_string(spec),
                            to_string(latest.location.image)),
                fmt::format("Run `poolshift repair {} --yes`.", shell_word(to_string(spec))));
        diagnosis.involves.push_back(latest.location.image);
        const auto* successor = catalog_.named(latest.location.image);
        const bool changeable =
            (disk_.definition == Definition::persistent || disk_.definition == Definition::saved) &&
            disk_.backing.empty() && !disk_.source.via;
        if (successor != nullptr && successor->ref() == latest.successor && changeable) {
            diagnosis.mends.push_back(repoint(spec, latest.location));
        } else {
            diagnosis.note =
                "The image that it was moved to is gone, or this document cannot be changed.";
        }
    }

    /// Returns the image's namesakes, and its earlier and later copies, that something has open.
    std::vector<const Entry*> suspects(const ImageSpec& spec, const Entry* entry) const {
        auto all = catalog_.namesakes(spec.name);
        if (const auto retired = catalog_.retired().find(spec)) {
            all.insert(all.end(),
                       {catalog_.by_ref(retired->image), catalog_.by_ref(retired->successor)});
        }
        std::erase_if(all, [&](const Entry* other) {
            return other == nullptr || other == entry || !other->has_stray_watcher();
        });
        return all;
    }

    static bool is_discarded(const Entry* opened, const ImageSpec& spec) {
        return opened != nullptr && (opened->image->trashed || opened->was(spec));
    }

    void check_open(const ImageSpec& spec) {
        const auto* entry = catalog_.opened_by(spec);
        if (is_discarded(entry, spec)) return report_discarded(spec, *entry);
        const bool watched = entry != nullptr && !entry->image->watchers.empty();
        if (const auto others = suspects(spec, entry);
            !others.empty() && (!watched || catalog_.every_host_answered())) {
            add("image-not-open", Severity::critical, spec,
                fmt::format("{} names {}, and QEMU {} {} (id {}) open instead", where(),
                            to_string(spec), watched ? "may have" : "seems to have",
                            to_string(others.front()->spec), others.front()->image->id),
                fmt::format("Do not reboot it. `virsh qemu-monitor-command {} --pretty "
                            "query-block` tells which image QEMU writes to.",
                            shell_word(attachment_.domain->name)))
                .note =
                "Watchers do not say whose they are, so poolshift cannot tell which copy is the "
                "good one.";
        } else if (entry == nullptr) {
            report_missing(spec);
        } else if (!watched) {
            add("no-watcher", Severity::critical, spec,
                fmt::format("{} names {}, and nothing has it open", where(), to_string(spec)),
                "The guest is stalled, blocklisted, or on another image. See `ceph osd blocklist "
                "ls` and QEMU's log.");
        }
    }

    /// The watcher shows which copy is live, so long as no other copy has a user too.
    void report_discarded(const ImageSpec& spec, const Entry& good) {
        auto copies = catalog_.namesakes(spec.name);
        std::erase_if(copies, [&](const Entry* entry) {
            return entry == &good || ((entry->image->trashed || entry->spec.name != spec.name) &&
                                      entry->image->watchers.empty());
        });
        const bool unclear =
            good.has_stray_watcher() || std::ranges::any_of(copies, [&](const Entry* copy) {
                return !copy->image->watchers.empty() ||
                       std::ranges::any_of(copy->named_by, [&](const Attachment& user) {
                           return user.domain->uuid != attachment_.domain->uuid;
                       });
            });
        std::vector<std::string> stale;
        for (const auto* copy : copies) stale.push_back(to_string(copy->spec));
        const bool trashed = good.image->trashed;
        auto message = fmt::format(
            "{} writes to {} (id {}), which {}. ", attachment_.domain->name, to_string(good.spec),
            good.image->id, trashed ? "is in the trash" : "Cinder removes with its last clone");
        if (unclear) {
            message += "Another image of that name, or another client, is in use too.";
        } else {
            message += stale.empty() ? "It is the only copy."
                                     : fmt::format("The {} image is the good copy; {} is stale.",
                                                   trashed ? "trashed" : "renamed", join(stale));
        }
        auto& diagnosis =
            add(trashed ? "trashed-image-in-use" : "renamed-image-in-use", Severity::critical, spec,
                message,
                fmt::format("{}, repointing the XML or migrating the guest would destroy data. "
                            "{}Run `poolshift repair {}`.",
                            trashed ? "Purging the trash" : "Deleting its clones",
                            attachment_.domain->managed_by_nova
                                ? "Stop no server until Cinder's enable_deferred_deletion is off. "
                                : "",
                            shell_word(to_string(spec))));
        if (unclear || !catalog_.every_host_answered()) {
            diagnosis.note =
                "Another copy is in use, or a host could not be asked, so poolshift cannot tell "
                "which copy is the good one.";
            return;
        }
        plan_restore(diagnosis, spec, good, copies);
    }

    /// The good copy leaves the trash first, unless its name has to be freed.
    void plan_restore(Diagnosis& diagnosis, const ImageSpec& spec, const Entry& good,
                      const std::vector<const Entry*>& copies) const {
        auto& mends = diagnosis.mends;
        mends.push_back(
            {.kind = good.image->trashed ? Mend::Kind::restore : Mend::Kind::rename_back,
             .image = good.ref(),
             .name = spec.name});
        for (const auto* copy : copies) {
            const Mend aside{
                .kind = Mend::Kind::set_aside, .image = copy->ref(), .name = copy->spec.name};
            mends.insert(copy->spec == spec ? mends.begin() : mends.end(), aside);
            if (copy->spec == spec) continue;
            if (persistent_spec() == copy->spec) mends.push_back(repoint_to_live(copy->spec, spec));
            diagnosis.note =
                attachment_.domain->managed_by_nova
                    ? "Cinder's records still name the other pool; see docs/openstack-recovery.md "
                      "before migrating this guest."
                    : fmt::format("To move it properly: poolshift move {} --to {}",
                                  shell_word(to_string(spec)),
                                  shell_word(to_string(copy->spec.pool)));
        }
    }

    void check_persistent(const ImageSpec& live) {
        if (!attachment_.domain->persistent) return;
        if (attachment_.domain->disk(Definition::persistent, disk_.target) == nullptr) {
            add("not-persistent", Severity::warning, live,
                fmt::format(
                    "{} has a disk that its persistent XML lacks, and would start without it",
                    where()),
                "Attach it with `virsh attach-device --config`.");
            return;
        }
        const auto defined = persistent_spec();
        if (!defined || *defined == live) return;
        const auto* running = catalog_.opened_by(live);
        // `report_discarded` reports the stale copy, and its repair corrects this XML.
        if (is_discarded(running, live) && defined->name == live.name) return;
        auto& diagnosis = add("xml-mismatch", Severity::critical, live,
                              fmt::format("{} names {}, and after a restart the guest would use {}",
                                          where(), to_string(live), to_string(*defined)),
                              fmt::format("Do not restart it. Run `poolshift repair {}`.",
                                          shell_word(to_string(live))));
        diagnosis.involves.push_back(*defined);
        const auto* other = catalog_.named(*defined);
        if (other != nullptr && defined->name != live.name)
            diagnosis.finding.evidence.push_back(other->describe());
        const bool live_is_sure = running != nullptr && !is_discarded(running, live) &&
                                  !running->image->watchers.empty() &&
                                  suspects(live, running).empty();
        // An image of another name may be one that an operator means the guest to have next.
        const bool other_is_stale =
            catalog_.was_surveyed(defined->pool) &&
            (other == nullptr || (defined->name == live.name && other->image->watchers.empty()));
        const bool changeable =
            !attachment_.domain->disk(Definition::persistent, disk_.target)->source.via;
        if (live_is_sure && other_is_stale && changeable) {
            diagnosis.mends.push_back(repoint_to_live(*defined, live));
        } else {
            diagnosis.note =
                "The persistent XML's image is in use, may be meant or is named indirectly, or the "
                "live one is in doubt.";
        }
    }

    const Catalog& catalog_;
    const Attachment& attachment_;
    const Disk& disk_;
    std::vector<Diagnosis>& found_;
};

}  // namespace

void diagnose_disk(const Catalog& catalog, const Attachment& attachment,
                   std::vector<Diagnosis>& found) {
    DiskAudit(catalog, attachment, found).run();
}

}  // namespace poolshift
