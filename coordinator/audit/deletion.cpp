#include "coordinator/audit/deletion.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "coordinator/audit/catalog.hpp"
#include "coordinator/fleet/absence.hpp"
#include "poolshift/model/managers.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

class Judge {
public:
    Judge(const DeletionFacts& facts, const RetiredIndex& retired)
        : facts_(facts),
          retired_(retired),
          pool_(facts.pool),
          report_{facts.pool, DeletionVerdict::safe} {
        if (is_cluster()) report_.cluster = std::exchange(report_.pool, {}).cluster;
    }

    DeletionReport run(const Config& config) {
        for (const auto& move : facts_.unfinished) judge(move);
        for (const auto& pool : facts_.pools) {
            if (pool.failure) unknown(to_string(pool.pool), *pool.failure);
            for (const auto& image : pool.images) judge(pool.pool, image);
        }
        judge_hosts();
        judge_settings(config);
        for (const auto& [name, census] : facts_.censuses) judge(name, census);
        if (facts_.drivers) judge(*facts_.drivers);
        for (const auto& [subject, failure] : facts_.failures) unknown(subject, failure);
        std::ranges::stable_sort(report_.reasons, {}, &DeletionReason::code);
        note_scope();
        return std::move(report_);
    }

private:
    bool is_cluster() const { return pool_.name.empty(); }
    bool is_it(const PoolSpec& home, const std::string& name) const {
        return home.cluster == pool_.cluster && (is_cluster() || name == pool_.name);
    }
    bool is_it(const PoolSpec& pool) const { return is_it(pool, pool.name); }

    void add(const char* code, std::string subject, std::string message, std::string remedy,
             DeletionVerdict verdict = DeletionVerdict::needed) {
        report_.verdict = std::max(report_.verdict, verdict);
        report_.reasons.push_back(
            {code, verdict, std::move(subject), std::move(message), std::move(remedy)});
    }

    void unknown(std::string subject, const Problem& why) {
        add("unknown", std::move(subject), why.message, why.remedy, DeletionVerdict::unknown);
    }

    void judge(const MoveRecord& move) {
        const auto& plan = move.route.plan;
        const auto& parent = move.route.source_parent;
        if (!is_it(plan.source.pool) && !is_it(plan.destination.pool) &&
            !is_it(plan.destination.pool, plan.data_pool) && !(parent && is_it(parent->image.pool)))
            return;
        moves_.insert(move.id);
        add("unfinished-move", move.id,
            fmt::format("the move of {} to {} is {}", to_string(plan.source),
                        to_string(plan.destination), name_of(move.state)),
            fmt::format("Run `poolshift wait {0}`, or `poolshift cancel {0}`.", move.id));
    }

    void judge(const PoolSpec& home, const SurveyedImage& image) {
        const ImageSpec spec{home, image.name};
        const auto name = to_string(spec);
        const bool inside = is_it(home);
        if (image.id.empty()) {
            if (!inside) return;
            owners_.emplace(format_1_id);
            return add("image", name, "it is in the pool, and of RBD's format 1",
                       remedy_for_format_1(spec));
        }
        if (image.ancestry_error) unknown(name, *image.ancestry_error);
        const bool has_data = is_it(home, image.data_pool);
        if (inside || has_data) owners_.insert(image.id);
        if (!inside && !has_data && !(image.parent && is_it(image.parent->pool))) return;
        const std::string how = is_cluster() ? "is in the cluster"
                                : inside     ? "is in the pool"
                                : has_data   ? "has its data in the pool"
                                             : "is a clone of an image in the pool";
        const auto maker = MoveNames::move_of(image.name);
        if (!image.trashed) named_.insert(spec.path());
        if (maker && moves_.contains(*maker)) return;
        if (const auto old = retired_.find(ImageRef{home, image.id}); old && image.trashed) {
            add("retired-source", to_string(old->name),
                fmt::format("the source that move {} retired {}", old->move, how),
                fmt::format("Run `poolshift purge --pool {} --now`, and then again with `--yes`.",
                            shell_word(to_string(is_cluster() ? PoolSpec{home.cluster, home.name}
                                                              : pool_))));
        } else if (image.trashed) {
            const auto id = shell_word(ImageSpec{home, image.id}.path());
            add("trash", name, "it is in the trash, and " + how,
                fmt::format("Run `rbd trash rm {0}`, or `rbd trash restore {0}` and move it.", id));
        } else if (maker) {
            add("leftover", name, fmt::format("move {} has left it, and it {}", *maker, how),
                fmt::format("Run `poolshift verify {}`, which says what it holds.",
                            shell_word(name)));
        } else {
            add(inside     ? "image"
                : has_data ? "data-pool"
                           : "clone",
                name, "it " + how, remedy_for(spec));
        }
    }

    std::string remedy_for(const ImageSpec& image) const {
        if (!is_cluster())
            return fmt::format("Run `poolshift drain {} --to POOL --dependents`.",
                               shell_word(to_string(pool_)));
        const auto drain =
            fmt::format("`poolshift drain {} --to CLUSTER::`", shell_word(pool_.cluster + "::"));
        if (const auto* manager = manager_of(image); manager != nullptr && manager->name == glance)
            return fmt::format(
                "Once {} has proved Glance's copy, and its clones are purged, run `glance "
                "stores-delete --store STORE {}`.",
                drain, image.name);
        if (image.name.ends_with(deleted_suffix))
            return fmt::format(
                "Cinder has deleted it. Once its clones are purged, remove its snapshots and run "
                "`rbd rm {}`.",
                shell_word(image.path()));
        return "Run " + drain + ".";
    }

    void judge(const Attachment& attachment, const DiskSource& source) {
        if (!is_cluster() && !source.path.starts_with(pool_.name + "/")) return;
        const auto cluster = cluster_of(source.monitors, facts_.clusters);
        const auto& domain = attachment.domain->name;
        if (!cluster) return unknown(domain, cluster_unclear(attachment, source.path));
        if (cluster != pool_.cluster) return;
        const auto word = shell_word(domain);
        const auto& host = attachment.host->host;
        auto remedy = fmt::format(
            "Run `poolshift repair --domain {0} --yes`, or on {1} `virsh edit {0}`.", word, host);
        if (named_.contains(source.path)) remedy = "Moving that image changes this too.";
        if (attachment.disk->definition == Definition::snapshot) {
            remedy = fmt::format(
                "On {1}, find it with `virsh snapshot-list {0}`, and run `virsh "
                "snapshot-delete {0} NAME --metadata`.",
                word, host);
        }
        add("definition", domain, fmt::format("{} names {}", to_string(attachment), source.path),
            std::move(remedy));
    }

    void judge_hosts() {
        for (const auto& host : facts_.removed_hosts) {
            add("unknown", host.name, describe_removed({host}),
                fmt::format("Have it join again. If it is wiped, say so with `poolshift fleet "
                            "remove {} --force`.",
                            shell_word(host.name)),
                DeletionVerdict::unknown);
        }
        for (const auto& host : facts_.hosts) {
            if (const auto why = unreachable_host({{host.host, host.failure}}))
                unknown(host.host, *why);
        }
        for_each_attachment(facts_.hosts, [&](const Attachment& attachment) {
            for (const auto& source : attachment.disk->all_sources()) judge(attachment, source);
        });
        for (const auto& [host, list] : facts_.storage_pools) {
            for (const auto& [name, source] : list.pools) {
                const auto cluster = cluster_of(source.monitors, facts_.clusters);
                if ((!is_cluster() && source.path != pool_.name) ||
                    cluster.value_or(pool_.cluster) != pool_.cluster)
                    continue;
                add("storage-pool", name,
                    fmt::format("libvirt on {} has it as a storage pool{}", host,
                                cluster ? "" : ", of a cluster that its monitors do not tell"),
                    fmt::format("On {0}, run `virsh pool-destroy {1}; virsh pool-undefine {1}`.",
                                host, shell_word(name)),
                    cluster ? DeletionVerdict::needed : DeletionVerdict::unknown);
            }
        }
    }

    void judge_settings(const Config& config) {
        constexpr auto reload =
            "in each coordinator's poolshift.toml, and run `systemctl reload "
            "poolshift-coordinator`.";
        for (const auto& [name, data_pool] : facts_.default_data_pools) {
            if (is_cluster() || data_pool != pool_.name || name == pool_.name) continue;
            add("default-data-pool", name, "its new images would have their data in the pool",
                fmt::format("Run `rbd config pool remove {} rbd_default_data_pool`.",
                            shell_word(name)));
        }
        for (const auto& [name, type] : config.types) {
            if (!is_it(type.pool) && !is_it(type.pool, type.data_pool)) continue;
            add("volume-type", name,
                "this volume type of poolshift's names " + to_string(type.pool),
                fmt::format("Change or remove [types.{}] {}", name, reload));
        }
        for (const auto& pool : config.openstack_pools) {
            if (!is_it(pool)) continue;
            add("openstack-pool", pool.name, "it is listed as a pool of Cinder's",
                fmt::format("Remove its back end from Cinder. Then take it out of [openstack] {}",
                            reload));
        }
        if (!config.coordinator) return;
        const auto& configured = config.coordinator->journal_pool;
        if (const auto present = facts_.journal.value_or(configured); is_it(present)) {
            add("journal", present.name, "it holds poolshift's journal",
                "Run `poolshift state move --to CLUSTER::POOL`.");
        } else if (const auto& left = facts_.left_by_journal;
                   present != configured && (is_it(configured) || !left.empty())) {
            add("journal", left.empty() ? configured.name : *left.begin(),
                "a coordinator that starts may ask it where the journal has gone",
                fmt::format("Set journal_pool = \"{}\" {}", to_string(present), reload));
        }
    }

    void judge(const Drivers& drivers) {
        for (const auto& backend : drivers.backends) {
            if (is_it(backend.pool))
                add("back-end", backend.name, "this back end of Cinder's is in the cluster",
                    "Take it out of enabled_backends, and restart cinder-volume.");
        }
        for (const auto& host : drivers.hosts) {
            for (const auto& [pool, login] : host.pools) {
                if (is_it(pool)) {
                    add("compute-host", host.name,
                        "Nova looks for ephemeral disks in " + to_string(pool),
                        "Take that out of its images_rbd_pool or ephemeral_pools, and restart "
                        "nova-compute.");
                } else if (pool.cluster.empty()) {
                    unknown(host.name,
                            {code::cloud_config,
                             "nova-compute does not say in which cluster " + pool.name + " is",
                             "Set `cluster` under [poolshift] in its nova.conf."});
                }
            }
        }
        for (const auto& host : facts_.hosts) {
            if (std::ranges::any_of(host.domains, &Domain::managed_by_nova) &&
                std::ranges::count(drivers.hosts, host.host, &ComputeHost::agent) == 0)
                unknown(
                    host.host,
                    {code::stock_driver,
                     "its nova-compute does not answer with this release of poolshift's driver"});
        }
        for (const auto& move : facts_.open_hand_overs) {
            if (!moves_.contains(move))
                add("hand-over", move, "OpenStack has not recorded this move out of the cluster",
                    "Start the cinder-volume and nova-compute that it waits for.");
        }
    }

    void judge(const std::string& name, const PoolCensus& census) {
        const auto pool = shell_word(name);
        const bool is_left = facts_.left_by_journal.contains(name);
        if (census.journal_objects > 0 && !is_left &&
            facts_.journal != PoolSpec{pool_.cluster, name})
            add("journal", name, "it holds a journal that is not this fleet's",
                fmt::format("Find out whose it is with `rados -p {} ls`.", pool));
        for (const auto& application : census.applications) {
            // Ceph's manager keeps only what it knows of the cluster itself.
            if (application == "rbd" || (application == "poolshift" && is_left) ||
                (is_cluster() && application.starts_with("mgr")))
                continue;
            add("application", application,
                fmt::format("the pool {} is marked as this application's", name),
                fmt::format("Once that has left it, run `ceph osd pool application disable {} {} "
                            "--yes-i-really-mean-it`.",
                            pool, shell_word(application)));
        }
        if (!is_cluster() && census.client_data_pool == name) {
            add("default-data-pool", "client", "Ceph's configuration sends new images' data there",
                "Run `rbd config global remove global rbd_default_data_pool`, or take that setting "
                "out of ceph.conf.");
        }
        for (const auto& group : census.objects) {
            if (!group.image_id.empty() && owners_.contains(group.image_id)) continue;
            if (group.only_snapshots) {
                add("unknown", name,
                    fmt::format("{} removed objects still have snapshots, such as {:.300}",
                                group.count, join(group.examples)),
                    "Ask again when `ceph status` shows no more snaptrim. If they stay, those "
                    "snapshots are someone's.",
                    DeletionVerdict::unknown);
                continue;
            }
            const auto rados = fmt::format(
                "rados -p {}{}", pool, group.space.empty() ? "" : " -N " + shell_word(group.space));
            add(group.image_id.empty() ? "other-objects" : "unlisted-image",
                to_string(PoolSpec{pool_.cluster, name, group.space}),
                fmt::format("{} objects belong to {}, such as {:.300}", group.count,
                            group.image_id.empty()
                                ? "no RBD image"
                                : "the image with id " + group.image_id + ", which no pool lists",
                            join(group.examples)),
                fmt::format("Find out whose they are with `{0} ls`. `{0} rm NAME` removes one.",
                            rados));
        }
        if (census.whole) return;
        add("unknown", name,
            fmt::format("only its first {} objects were looked at", PoolCensus::most_objects),
            "Ask again when its images have gone.", DeletionVerdict::unknown);
    }

    void note_scope() {
        report_.checked = {"images",      "trash",         "clones",   "data-pools", "moves",
                           "definitions", "storage-pools", "settings", "objects"};
        report_.unchecked = unseen_users(facts_.removed_hosts);
        if (is_cluster()) {
            report_.checked.insert(report_.checked.end(), {"journal", "drivers"});
            report_.unchecked.insert(report_.unchecked.end(),
                                     {{"managers",
                                       "the settings of Glance, of cinder-backup, and of any "
                                       "service that is stopped or without poolshift's driver"},
                                      {"other-coordinators",
                                       "the `journal_pool` of the coordinators that do not lead"}});
            return;
        }
        report_.unchecked.insert(
            report_.unchecked.end(),
            {{"other-pools",
              "images in pools that are not marked for RBD, unless they have written to this one"},
             {"client-settings", "an rbd_default_data_pool that is set only for another Ceph user"},
             {"managers", "the settings and records of OpenStack and other managers"}});
    }

    const DeletionFacts& facts_;
    const RetiredIndex& retired_;
    const PoolSpec& pool_;
    DeletionReport report_;
    /// These unfinished moves are listed as reasons, so the images that they made are not.
    std::set<std::string> moves_;
    /// The images with these ids are listed as reasons, so their objects are not.
    std::set<std::string> owners_;
    std::set<std::string> named_;
};

}  // namespace

DeletionReport judge_deletion(const DeletionFacts& facts, const RetiredIndex& retired,
                              const Config& config) {
    return Judge(facts, retired).run(config);
}

}  // namespace poolshift
