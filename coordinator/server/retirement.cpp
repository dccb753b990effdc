#include "coordinator/server/retirement.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

constexpr std::size_t names_at_a_time = 200;

std::optional<std::string> reason_to_keep(const Retired& retired, const ImageInfo& image,
                                          ImageReader& storage, Time now) {
    if (!image.trashed) return "it is not in the trash; it is called " + image.name;
    if (now < retired.expires) return "its deferment ends at " + to_string(retired.expires);
    if (const auto watchers = storage.watchers(retired.image); !watchers.empty())
        return "it is open in " + join(watchers);
    if (const auto children = storage.children(retired.image); !children.empty())
        return fmt::format("it has children: {:.500}", join(children));
    return std::nullopt;
}

/// The volume may have been moved again since, and each later source been retired in its turn.
std::optional<std::string> is_last_copy(const Retired& retired, const RetiredIndex& all,
                                        ImageReader& storage) {
    const auto last = all.latest(retired);
    const auto copy = storage.inspect(last.successor);
    if (copy && !copy->trashed) return std::nullopt;
    const auto spec = shell_word(ImageSpec{retired.image.pool, retired.image.id}.path());
    return fmt::format(
        "it may be the last copy, since {} (id {}) {}. If the volume was deleted on purpose, "
        "remove its snapshots and run `rbd trash rm {}`",
        to_string(last.location.image), last.successor.id,
        copy ? "is in the trash" : "is gone or cannot be opened", spec);
}

bool is_listed(const ImageRef& image, ImageReader& storage) {
    return storage.exists(image.pool) && std::ranges::count(storage.list(image.pool).at(0).images,
                                                            image.id, &SurveyedImage::id) > 0;
}

/// Before the record of `gone` is erased, so that an earlier source still leads to the volume.
void pass_on(RetiredJournal& journal, const Retired& gone) {
    auto earlier = journal.index().leading_to(gone.image);
    if (!earlier) return;
    earlier->location = gone.location;
    earlier->successor = gone.successor;
    std::vector<ReplayedSnapshot> snapshots;
    for (const auto& first : earlier->snapshots) {
        const auto next =
            std::ranges::find(gone.snapshots, first.destination, &ReplayedSnapshot::source);
        if (next != gone.snapshots.end()) snapshots.push_back({first.source, next->destination});
    }
    earlier->snapshots = std::move(snapshots);
    journal.put(*earlier);
}

}  // namespace

PurgeReport purge_retired(Journal& journal, ImageWriter& storage, Time now, bool dry_run) {
    PurgeReport report;
    // Newest first: a clone is retired after its parent, which it keeps from being removed.
    for (const auto& listed : journal.retired.index().newest()) {
        // Purging a later source of the same volume has changed this record.
        const auto retired = journal.retired.index().find(listed.image).value_or(listed);
        bool unfinished = false;
        journal.moves.with_unfinished(
            [&](const Unfinished& jobs) { unfinished = jobs.moves.contains(retired.move); });
        if (unfinished) continue;
        auto& entry =
            report.sources.emplace_back(PurgedSource{retired.name, retired.image.id, retired.move});
        try {
            const auto image = storage.inspect(retired.image);
            // One whose parent is gone, or whose purge was cut short, cannot be opened.
            const bool there = image || is_listed(retired.image, storage);
            auto keep = image ? reason_to_keep(retired, *image, storage, now) : std::nullopt;
            if (!keep && now < retired.expires && (there || !storage.exists(retired.image.pool)))
                keep = "it cannot be found or opened, and its deferment has not ended";
            if (!keep && there) keep = is_last_copy(retired, journal.retired.index(), storage);
            entry.detail =
                keep.value_or(there ? "its deferment has ended, and its successor is there"
                                    : "it was gone already, or its pool has been renamed");
            if (!keep && !dry_run) {
                if (storage.exists(retired.image.pool)) storage.purge(retired.image);
                pass_on(journal.retired, retired);
                journal.retired.erase(retired.move);
            }
            entry.removed = !keep;
        } catch (const Error& error) {
            if (!journal.open()) throw;
            entry.detail = error.what();
            entry.failed = true;
        }
    }
    return report;
}

void release_reused_names(Journal& journal, ImageReader& storage, std::string& position) {
    auto page = journal.retired.index().newest(names_at_a_time, position);
    position = page.size() < names_at_a_time ? "" : page.back().move;
    std::map<PoolSpec, std::set<std::string>> names;
    for (const auto& retired : page) {
        if (retired.guarded) names[retired.name.pool].insert(retired.name.name);
    }
    for (auto& [pool, wanted] : names) {
        try {
            wanted = storage.listed_among(pool, wanted);
        } catch (const Error& error) {
            // Otherwise its pool or cluster is gone, and the names stay guarded.
            if (error.outcome() == Outcome::unknown) throw;
            wanted.clear();
        }
    }
    for (auto& retired : page) {
        if (!retired.guarded || !names[retired.name.pool].contains(retired.name.name)) continue;
        const auto holder = storage.find(retired.name);
        // A move back to this name holds it only for now, and may yet back out.
        if (holder && *holder != retired.image &&
            !journal.moves.taken(retired.name, retired.name)) {
            retired.guarded = false;
            journal.retired.put(retired);
        }
    }
}

}  // namespace poolshift
