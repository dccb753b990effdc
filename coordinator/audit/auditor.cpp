#include "coordinator/audit/auditor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "coordinator/audit/catalog.hpp"
#include "poolshift/support/parallel.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

constexpr Millis leftover_deferment = std::chrono::days(7);
/// This is long enough for a guest that is starting or stopping to have done so.
constexpr Millis second_look_after{1500};

std::string aside_name(const Mend& mend) {
    return fmt::format("{}.stale-{}", mend.name, mend.image.id);
}

std::string describe(const Mend& mend) {
    const auto name = to_string(ImageSpec{mend.image.pool, mend.name});
    switch (mend.kind) {
        case Mend::Kind::set_aside:
            return fmt::format("rename the stale {} to {}", name, aside_name(mend));
        case Mend::Kind::restore:
            return fmt::format("restore {} (id {}) from the trash", name, mend.image.id);
        case Mend::Kind::rename_back:
            return fmt::format("rename {0}{1} to {0}", name, deleted_suffix);
        case Mend::Kind::trash:
            return fmt::format("move {} to the trash, for at least 7 days", name);
        case Mend::Kind::remove_snapshot:
            return fmt::format("remove the snapshot {}@{}", name, mend.snapshot.name);
        case Mend::Kind::repoint: break;
    }
    const auto& relocation = mend.repoint.relocation;
    if (relocation.in_place() && !relocation.to.monitors.empty()) {
        return fmt::format("give the definition of {} on {} the monitors {}", mend.domain_name,
                           mend.host, to_string(relocation.to.monitors));
    }
    return fmt::format("change the definition of {} on {} from {} to {}", mend.domain_name,
                       mend.host, to_string(relocation.from), to_string(relocation.to.image));
}

/// Returns the pools that disks name. Ceph may not have marked them for RBD.
std::vector<PoolSpec> pools_named(const std::vector<HostReport>& hosts,
                                  const ClusterMap& clusters) {
    std::set<PoolSpec> pools;
    for_each_attachment(hosts, [&](const Attachment& attachment) {
        for (const auto& source : attachment.disk->all_sources()) {
            if (const auto cluster = cluster_of(source.monitors, clusters))
                pools.insert({*cluster, source.path.substr(0, source.path.find('/'))});
        }
    });
    return {pools.begin(), pools.end()};
}

/// Throws if the filter matches nothing. The audit would otherwise say OK of a mistyped name.
void require_known(const AuditFilter& filter, const Facts& facts) {
    const auto refuse = [](std::string_view kind, const std::string& name) {
        throw Error(code::not_found, fmt::format("the audit found no {} {}", kind, name),
                    "Check the name.");
    };
    for (const auto& host : filter.hosts) {
        if (std::ranges::count(facts.hosts, host, &HostReport::host) == 0) refuse("host", host);
    }
    const auto failed = [](const auto& one) { return one.failure.has_value(); };
    if (std::ranges::any_of(facts.hosts, failed) || std::ranges::any_of(facts.survey.pools, failed))
        return;
    std::set<std::string> domains;
    std::set<std::string> paths;
    for_each_attachment(facts.hosts, [&](const Attachment& attachment) {
        domains.insert(attachment.domain->name);
        if (!filter.images.empty()) paths.insert(attachment.disk->source.path);
    });
    for (const auto& domain : filter.domains) {
        if (!domains.contains(domain)) refuse("domain with an RBD disk called", domain);
    }
    for (const auto& pool : filter.pools) {
        if (std::ranges::count(facts.survey.pools, pool, &SurveyedPool::pool) == 0)
            refuse("RBD pool", to_string(pool));
    }
    for (const auto& image : filter.images) {
        const auto pool = std::ranges::find(facts.survey.pools, image.pool, &SurveyedPool::pool);
        const bool stored = pool != facts.survey.pools.end() &&
                            std::ranges::count(pool->images, image.name, &SurveyedImage::name) > 0;
        const bool moved =
            std::ranges::count(facts.journal.retired, image, &Retired::name) > 0 ||
            std::ranges::any_of(facts.journal.moves, [&](const MoveRecord& move) {
                return move.request.source == image || move.route.destination.image == image;
            });
        if (!stored && !moved && !paths.contains(image.path())) refuse("image", to_string(image));
    }
}

Observations observations(const Facts& facts) {
    const Catalog catalog(facts);
    Observations seen{.every_host_answered = catalog.every_host_answered()};
    std::map<ImageSpec, ObservedImage> images;
    for (const auto& pool : facts.survey.pools) {
        if (!pool.failure) seen.pools.push_back(pool.pool);
    }
    for (const auto& entry : catalog.entries()) {
        if (!entry.image->trashed) images[entry.spec] = {entry.spec, true};
    }
    for_each_attachment(facts.hosts, [&](const Attachment& attachment) {
        const auto spec = catalog.resolve(attachment.disk->source);
        if (!spec) return;
        auto& domains = images.try_emplace(*spec, ObservedImage{*spec}).first->second.domains;
        if (std::ranges::count(domains, attachment.domain->uuid) == 0)
            domains.push_back(attachment.domain->uuid);
    });
    for (auto& [spec, image] : images) seen.images.push_back(std::move(image));
    return seen;
}

void note_scope(AuditReport& report, const Facts& facts, const AuditFilter& filter) {
    report.checked = {"definitions", "watchers", "locks",  "parents",
                      "data-pools",  "trash",    "journal"};
    auto& gaps = report.unchecked.emplace(unseen_users(facts.removed_hosts));
    gaps.push_back({"data", "the images' content, and whether the OSDs can serve it"});
    gaps.push_back({"managers", filter.observe ? "the records of managers other than Cinder"
                                               : "the records of Cinder and other managers"});
    gaps.push_back({"access",
                    "the disks' secrets, which `poolshift doctor` tries, and RBD snapshots that a "
                    "disk shows"});
    gaps.push_back({"other-pools", "pools that are not marked for RBD, unless a disk names them"});
    std::set<std::string> moves;
    for (const auto& move : facts.journal.moves) {
        if (move.attempt) moves.insert(move.id);
    }
    if (!moves.empty()) {
        gaps.push_back(
            {"moves",
             fmt::format("the disks in the cutover of {:.300}, which are left to that move's proof",
                         join({moves.begin(), moves.end()}))});
    }
    if (std::ranges::any_of(facts.hosts,
                            [](const HostReport& host) { return !host.failure && !host.guarded; }))
        gaps.push_back({"guard", "whether the hosts have the guard"});
    if (filter.without_user) {
        gaps.push_back({"other-logins",
                        "the users of a disk's lower layers, of libvirt's storage pools and of the "
                        "kernel's devices, and clients that are no guests"});
    }
    if (filter != AuditFilter{.observe = filter.observe, .without_user = filter.without_user})
        gaps.push_back({"filtered", "whatever the filter leaves out"});
}

auto identity(const Finding& finding) {
    return std::tuple(finding.code, finding.image, finding.host, finding.domain);
}

auto identity(const Mend& mend) {
    return std::tuple(mend.kind, mend.image, mend.snapshot.id, mend.host, mend.repoint.domain,
                      mend.repoint.relocation.from, mend.repoint.relocation.to.image);
}

}  // namespace

Auditor::Auditor(ImageWriter& storage, Definitions& hosts, std::function<JournalContents()> journal,
                 Clock& clock)
    : storage_(storage), hosts_(hosts), journal_(std::move(journal)), clock_(clock) {}

Facts Auditor::gather(const AuditFilter& filter) {
    Facts facts;
    auto before = journal_().moves;
    for_each_index(2, 2, [&](std::size_t side) {
        if (side == 0) facts.hosts = hosts_.inventory({});
        if (side == 1) facts.survey = storage_.survey(filter.pools);
    });
    facts.clusters = storage_.clusters();
    facts.removed_hosts = hosts_.removed_hosts();
    facts.without_user = filter.without_user;
    for (const auto& [cluster, addresses] : facts.survey.monitors)
        facts.monitors[cluster] = storage_.monitors(cluster);
    auto named = pools_named(facts.hosts, facts.clusters);
    const bool all_seen = std::ranges::all_of(named, [&](const PoolSpec& pool) {
        return std::ranges::any_of(facts.survey.pools, [&](const SurveyedPool& seen) {
            return seen.pool == pool || seen.pool == PoolSpec{pool.cluster};
        });
    });
    named.insert(named.end(), filter.pools.begin(), filter.pools.end());
    if (!all_seen) facts.survey = storage_.survey(named);
    // A move that ran at any time during the audit accounts for what was seen of its images.
    facts.journal = journal_();
    std::erase_if(before,
                  [](const MoveRecord& move) { return move.state == MoveState::needs_attention; });
    facts.journal.moves.insert(facts.journal.moves.end(), before.begin(), before.end());
    return facts;
}

std::vector<Diagnosis> Auditor::confirmed(const AuditFilter& filter, AuditReport& report) {
    const auto audit_once = [&] {
        const auto facts = gather(filter);
        require_known(filter, facts);
        report = {.at = clock_.now(), .hosts = facts.hosts.size()};
        note_scope(report, facts, filter);
        if (filter.observe) report.observed = observations(facts);
        for (const auto& pool : facts.survey.pools) report.images += pool.images.size();
        if (filter.without_user) report.users.emplace();
        for_each_attachment(facts.hosts, [&](const Attachment& one) {
            if (one.disk->definition > Definition::persistent ||
                (!one.live() && one.domain->disk(Definition::live, one.disk->target) != nullptr))
                return;
            ++report.disks;
            if (report.users && one.disk->credentials)
                ++(*report.users)[one.disk->credentials->user];
        });
        auto found = diagnose(facts);
        std::erase_if(found,
                      [&](const Diagnosis& diagnosis) { return !passes(diagnosis, filter); });
        return found;
    };
    // Hosts and Ceph are not seen at one instant, so a finding about an image counts only if a
    // second look shows it too.
    const auto about_image = [](const Diagnosis& diagnosis) {
        return !diagnosis.finding.image.name.empty();
    };
    auto first = audit_once();
    if (std::ranges::none_of(first, about_image)) return first;
    std::set<decltype(identity(Finding{}))> seen;
    for (const auto& diagnosis : first) seen.insert(identity(diagnosis.finding));
    clock_.sleep(second_look_after);
    auto second = audit_once();
    std::erase_if(second, [&](const Diagnosis& diagnosis) {
        return about_image(diagnosis) && !seen.contains(identity(diagnosis.finding));
    });
    return second;
}

AuditReport Auditor::audit(const AuditFilter& filter) {
    AuditReport report;
    for (auto& diagnosis : confirmed(filter, report)) {
        report.status = std::max(report.status, diagnosis.finding.severity);
        report.findings.push_back(std::move(diagnosis.finding));
    }
    return report;
}

void Auditor::apply(const Mend& mend) {
    const bool needs_unused = mend.kind == Mend::Kind::set_aside || mend.kind == Mend::Kind::trash;
    if (needs_unused && !storage_.watchers(mend.image).empty())
        throw Error(code::changed, mend.name + " has been opened since the audit");
    switch (mend.kind) {
        case Mend::Kind::set_aside: return storage_.rename(mend.image, mend.name, aside_name(mend));
        case Mend::Kind::restore: return storage_.restore(mend.image, mend.name);
        case Mend::Kind::rename_back:
            return storage_.rename(mend.image, mend.name + std::string(deleted_suffix), mend.name);
        case Mend::Kind::trash: return storage_.trash(mend.image, mend.name, leftover_deferment);
        case Mend::Kind::remove_snapshot:
            return storage_.remove_snapshot(mend.image, mend.snapshot.id, StaleLock::leave);
        case Mend::Kind::repoint: return hosts_.repoint(mend.host, mend.repoint);
    }
}

RepairReport Auditor::repair(const RepairRequest& request) {
    AuditReport ignored;
    RepairReport report;
    // Two disks can lead to the same step.
    std::set<decltype(identity(Mend{}))> done;
    for (const auto& diagnosis : confirmed(request.filter, ignored)) {
        auto& repair = report.repairs.emplace_back(
            Repair{.finding = diagnosis.finding, .note = diagnosis.note});
        if (diagnosis.mends.empty()) {
            if (repair.note.empty()) repair.note = "poolshift has no safe repair for this.";
            continue;
        }
        repair.outcome = request.act ? RepairOutcome::done : RepairOutcome::planned;
        try {
            for (const auto& mend : diagnosis.mends) {
                if (request.act && !done.contains(identity(mend))) apply(mend);
                done.insert(identity(mend));
                repair.steps.push_back(describe(mend));
            }
        } catch (const Error& error) {
            repair.outcome = RepairOutcome::failed;
            repair.note = error.what();
        }
    }
    return report;
}

}  // namespace poolshift
