#include "coordinator/retirement.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "poolshift/model/text.hpp"

namespace poolshift {
namespace {

constexpr std::size_t names_at_a_time = 200;

std::optional<std::string> reason_to_keep(const Retired& retired, const ImageInfo& image,
                                          Storage& storage, Time now) {
    if (!image.trashed) return "it is not in the trash; it is called " + image.name;
    if (now < retired.expires) return "its deferment ends at " + to_string(retired.expires);
    if (const auto watchers = storage.watchers(retired.image); !watchers.empty())
        return "it is open in " + join(watchers);
    if (const auto children = storage.children(retired.image); !children.empty())
        return fmt::format("it has children: {:.500}", join(children));
    return std::nullopt;
}

}  // namespace

PurgeReport purge_retired(Journal& journal, Storage& storage, Time now, bool dry_run) {
    PurgeReport report;
    const auto unfinished = journal.unfinished();
    for (const auto& retired : journal.retired()) {
        if (std::ranges::count(unfinished, retired.move, &MoveRecord::id) > 0) continue;
        auto& entry =
            report.sources.emplace_back(PurgedSource{retired.name, retired.image.id, retired.move});
        try {
            const auto image = storage.inspect(retired.image);
            const auto keep = image ? reason_to_keep(retired, *image, storage, now) : std::nullopt;
            entry.detail = keep.value_or(image ? "its deferment has ended" : "it was gone already");
            if (!keep && !dry_run) {
                if (storage.exists(retired.image.pool)) storage.purge(retired.image);
                journal.erase_retired(retired.move);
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

void release_reused_names(Journal& journal, Storage& storage, std::string& position) {
    std::size_t looked = 0;
    for (auto retired : journal.retired()) {
        if (!retired.guarded || retired.move <= position) continue;
        position = retired.move;
        std::optional<ImageRef> holder;
        try {
            holder = storage.find(retired.name);
        } catch (const Error& error) {
            // Otherwise its pool or cluster is gone, and the name stays guarded.
            if (error.outcome() == Outcome::unknown) throw;
        }
        // A move back to this name holds it only for now, and may yet back out.
        const auto unfinished = holder ? journal.unfinished() : std::vector<MoveRecord>();
        if (holder && *holder != retired.image &&
            std::ranges::count(unfinished, *holder, &MoveRecord::destination) == 0) {
            retired.guarded = false;
            journal.put_retired(retired);
        }
        if (++looked == names_at_a_time) return;
    }
    position.clear();
}

}  // namespace poolshift
