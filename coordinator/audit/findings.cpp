// These rules find what is wrong with a host, a pool, an image or a move.

#include "coordinator/audit/findings.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/audit/catalog.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift {
namespace {

using Found = std::vector<Diagnosis>;

void diagnose_reach(const Facts& facts, Found& found) {
    for (const auto& host : facts.hosts) {
        if (host.failure) {
            found.push_back({{.code = "host-unreachable",
                              .severity = Severity::unknown,
                              .host = host.host,
                              .message = fmt::format("{} could not be asked: {}", host.host,
                                                     host.failure->message),
                              .remedy = "Start its agent and libvirtd."}});
        } else if (host.guarded == false) {
            found.push_back(
                {{.code = "no-guard",
                  .host = host.host,
                  .message = host.host + " has no poolshift-guard hook",
                  .remedy = "Run `poolshift-agent --deploy` there, and reload libvirtd."}});
        }
    }
    for (const auto& pool : facts.survey.pools) {
        if (!pool.failure) continue;
        const auto what = pool.pool.name.empty() ? "the cluster " + pool.pool.cluster
                                                 : "the pool " + to_string(pool.pool);
        found.push_back(
            {{.code = "pool-unreachable",
              .severity = Severity::unknown,
              .message = fmt::format("{} could not be asked: {}", what, pool.failure->message),
              .remedy = pool.failure->remedy}});
    }
}

void diagnose_moves(const Facts& facts, Found& found) {
    for (const auto& move : facts.journal.moves) {
        if (move.state != MoveState::needs_attention) continue;
        const auto problem = move.error.value_or(Problem{});
        found.push_back({{"move-needs-attention",
                          Severity::critical,
                          move.request.source,
                          move.route.plan.host,
                          move.route.plan.domain,
                          fmt::format("move {} needs attention: {}", move.id, problem.message),
                          {},
                          problem.remedy},
                         {move.route.destination.image}});
    }
}

Diagnosis& add(Found& found, const Entry& entry, const std::string& code, Severity severity,
               std::string message, std::string remedy) {
    Finding finding{code, severity,           entry.spec,         {},
                    {},   std::move(message), {entry.describe()}, std::move(remedy)};
    for (const auto& user : entry.open_in)
        finding.evidence.push_back(to_string(user) + " names it");
    if (!entry.open_in.empty()) {
        finding.host = entry.open_in.front().host->host;
        finding.domain = entry.open_in.front().domain->name;
    }
    auto& diagnosis = found.emplace_back(Diagnosis{std::move(finding)});
    for (const auto* users : {&entry.open_in, &entry.named_by}) {
        for (const auto& user : *users)
            diagnosis.guests.emplace(user.host->host, user.domain->name);
    }
    return diagnosis;
}

bool conflict(const Attachment& left, const Attachment& right) {
    // In a live migration one side or the other is paused.
    const bool migrating =
        left.domain->uuid == right.domain->uuid && left.host != right.host &&
        (left.domain->state == DomainState::paused || right.domain->state == DomainState::paused);
    return !migrating && !(left.disk->shareable && right.disk->shareable);
}

void diagnose_writers(const Entry& entry, Found& found) {
    // A shared base image is opened by many, and written by none.
    auto writers = entry.open_in;
    std::erase_if(writers, [&](const Attachment& user) {
        return user.disk->read_only || !user.disk->snapshot.empty() ||
               user.disk->source.path != entry.spec.path();
    });
    const bool clash =
        writers.size() > 1 &&
        std::any_of(writers.begin() + 1, writers.end(),
                    [&](const Attachment& other) { return conflict(writers.front(), other); });
    if (!clash) return;
    add(found, entry, "two-writers", Severity::critical,
        fmt::format("{} guests write to {}, which is not shareable", writers.size(),
                    to_string(entry.spec)),
        "Pause all but one of them at once, then check the file system.");
}

void diagnose_clients(const Catalog& catalog, const Entry& entry, Found& found) {
    const auto name = to_string(entry.spec);
    if (entry.has_stray_watcher() && catalog.every_host_answered()) {
        add(found, entry, "stray-watcher", Severity::warning,
            name + " is open in a client that is no guest of the hosts asked",
            "Look for a krbd map, a backup, or a host without an agent. A dead client's watch "
            "lapses within 30 s.");
    }
    const auto& watchers = entry.image->watchers;
    if (std::ranges::any_of(entry.image->lock_owners, [&](const std::string& owner) {
            return std::ranges::count(watchers, owner) == 0;
        })) {
        add(found, entry, "stale-lock", Severity::warning,
            name + " is locked by a client that no longer watches it",
            "The guest takes the lock at its next write, if its Ceph user may blocklist (`profile "
            "rbd`).");
    }
}

void diagnose_ancestry(const Entry& entry, Found& found) {
    const auto& image = *entry.image;
    if (image.trashed && entry.open_in.empty()) return;
    const auto name = to_string(entry.spec);
    if (const auto& lost = image.broken) {
        add(found, entry, lost->code, Severity::critical,
            fmt::format("{} has lost data: {}", name, lost->message), lost->remedy);
    } else if (const auto& unknown = image.ancestry_error) {
        add(found, entry, "parent-unknown", Severity::unknown,
            fmt::format("{} relies on what could not be asked: {}", name, unknown->message),
            unknown->remedy);
    }
}

bool has_fenced_source(const Catalog& catalog, const std::string& move) {
    return std::ranges::any_of(catalog.entries(), [&](const Entry& entry) {
        return !entry.image->trashed && MoveNames::is_source(entry.spec.name) &&
               MoveNames::move_of(entry.spec.name) == move;
    });
}

void diagnose_leftovers(const Catalog& catalog, const Entry& entry, Found& found) {
    const auto name = to_string(entry.spec);
    const auto remedy = fmt::format("Run `poolshift repair {}`.", shell_word(name));
    for (const auto& snapshot : entry.image->work_snapshots) {
        const auto move = MoveNames::move_of(snapshot.name).value_or("");
        if (catalog.is_unfinished(move)) continue;
        add(found, entry, "leftover", Severity::warning,
            fmt::format("{} has the work snapshot {} of move {}, which has ended", name,
                        snapshot.name, move),
            remedy)
            .mends.push_back({.kind = Mend::Kind::remove_snapshot,
                              .image = entry.ref(),
                              .name = entry.spec.name,
                              .snapshot = snapshot});
    }
    const auto move = MoveNames::move_of(entry.spec.name);
    if (!move || catalog.is_unfinished(*move)) return;
    if (entry.image->holds_writes) {
        add(found, entry, "overlay-with-writes", Severity::critical,
            fmt::format("{} was left by move {}, and holds writes that no other image may have",
                        name, *move),
            fmt::format("Keep its guest off, and run `poolshift recover {}`. If that finds no "
                        "cutover, add `--keep overlay`.",
                        *move))
            .note = "It may be part of the last good copy.";
        return;
    }
    auto& diagnosis =
        add(found, entry, "leftover", Severity::warning,
            fmt::format("{} was left by move {}, which has ended", name, *move), remedy);
    if (MoveNames::is_source(entry.spec.name)) {
        diagnosis.note =
            "It is that move's source, and may be the good copy. See \"Images that diverged\" in "
            "docs/recovery.md.";
    } else if (has_fenced_source(catalog, *move)) {
        diagnosis.note = fmt::format(
            "That move's source is still fenced, so this image may hold writes that no other has. "
            "Run `poolshift recover {}` first.",
            *move);
    } else if (!entry.image->watchers.empty() || !entry.named_by.empty() ||
               !catalog.every_host_answered()) {
        diagnosis.note = "It is in use, or a host that could not be asked may use it.";
    } else {
        diagnosis.mends.push_back(
            {.kind = Mend::Kind::trash, .image = entry.ref(), .name = entry.spec.name});
    }
}

template <class Value>
bool allowed(const std::vector<Value>& wanted, const Value& value) {
    return wanted.empty() || std::ranges::count(wanted, value) > 0;
}

}  // namespace

std::vector<Diagnosis> diagnose(const Facts& facts) {
    const Catalog catalog(facts);
    Found found;
    diagnose_reach(facts, found);
    diagnose_moves(facts, found);
    for_each_attachment(facts.hosts, [&](const Attachment& attachment) {
        diagnose_disk(catalog, attachment, found);
    });
    std::set<ImageRef> sources;
    for (const auto& move : facts.journal.moves) sources.insert(move.route.source);
    for (const auto& entry : catalog.entries()) {
        const bool audited = !catalog.in_move(entry.spec);
        if (audited) diagnose_writers(entry, found);
        // A move opens its source for a moment, as it merges an overlay or trashes the source.
        if (audited && !sources.contains(entry.ref())) diagnose_clients(catalog, entry, found);
        diagnose_ancestry(entry, found);
        if (!entry.image->trashed) diagnose_leftovers(catalog, entry, found);
    }
    std::ranges::stable_sort(found, std::greater(),
                             [](const Diagnosis& diagnosis) { return diagnosis.finding.severity; });
    return found;
}

void note_age(AuditReport& report, Time now, Millis verify_every) {
    const auto age = now - report.at;
    if (age <= std::max<Millis>(3 * verify_every, std::chrono::hours(1))) return;
    report.status = std::max(report.status, Severity::unknown);
    report.findings.push_back(
        {.code = "audit-stale",
         .severity = Severity::unknown,
         .message = "the last scheduled audit was made " + format_duration(age) + " ago",
         .remedy = "Set verify_every under [coordinator], and see the leader's log."});
}

bool passes(const Diagnosis& diagnosis, const AuditFilter& filter) {
    const auto& finding = diagnosis.finding;
    // A pool or host that could not be asked may hold anything that the filter selects.
    if (finding.code == "pool-unreachable") return true;
    if (finding.code == "host-unreachable") return allowed(filter.hosts, finding.host);
    auto guests = diagnosis.guests;
    guests.emplace(finding.host, finding.domain);
    if (std::ranges::none_of(guests, [&](const auto& guest) {
            return allowed(filter.hosts, guest.first) && allowed(filter.domains, guest.second);
        })) {
        return false;
    }
    const auto wanted = [&](const ImageSpec& image) {
        return allowed(filter.images, image) && allowed(filter.pools, image.pool);
    };
    return finding.code == "unknown-cluster" || wanted(finding.image) ||
           std::ranges::any_of(diagnosis.involves, wanted);
}

}  // namespace poolshift
