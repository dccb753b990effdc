#include "coordinator/purge/purge.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "poolshift/model/storage/storage.hpp"
#include "poolshift/support/log.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

std::string removal_by_hand(const Retired& retired) {
    return fmt::format("remove its snapshots and run `rbd trash rm --force {}`",
                       shell_word(ImageSpec{retired.image.pool, retired.image.id}.path()));
}

/// Detects writes since the source was retired, as by a guest that was cut off from Ceph during the
/// move. A purge that was cut short changes the digest too, but writes nothing.
bool was_written(const Retired& retired, Storage& storage) {
    const std::chrono::nanoseconds retired_at = retired.at.value_or(Time()).time_since_epoch();
    return has_changed(retired, storage) &&
           std::cmp_greater(storage.last_write(retired.image, DiskFormat::raw), retired_at.count());
}

std::optional<ImageInfo> inspect_if_whole(const ImageRef& image, ImageReader& storage) try {
    return storage.inspect(image);
} catch (const Error& error) {
    if (error.code() != code::missing_data_pool) throw;
    return std::nullopt;
}

/// `last` is the volume's last move, which may be a later one.
std::optional<std::string> last_copy_reason(const Retired& retired, const Retired& last,
                                            ImageReader& storage) {
    const auto copy = inspect_if_whole(last.successor, storage);
    if (copy && !copy->trashed) return std::nullopt;
    return fmt::format(
        "it may be the last copy, since {} (id {}) {}. If the volume was deleted on purpose, {}",
        to_string(last.location.image), last.successor.id,
        copy ? "is in the trash" : "is gone or cannot be opened", removal_by_hand(retired));
}

/// An image whose parent or data pool is gone, or whose purge was cut short, is still listed.
std::optional<SurveyedImage> listing_of(const ImageRef& image, ImageReader& storage) {
    const auto listed = storage.list(image.pool).at(0).images;
    const auto found = std::ranges::find(listed, image.id, &SurveyedImage::id);
    return found == listed.end() ? std::nullopt : std::optional(*found);
}

/// Points earlier sources at the volume. It must run before the record of `gone` is erased.
void relink_earlier_sources(RetiredJournal& journal, const Retired& gone) {
    for (auto& earlier : journal.index().leading_to(gone.image)) {
        earlier.location = gone.location;
        earlier.successor = gone.successor;
        for (const auto& first : std::exchange(earlier.snapshots, {})) {
            const auto next =
                std::ranges::find(gone.snapshots, first.destination, &ReplayedSnapshot::source);
            if (next != gone.snapshots.end())
                earlier.snapshots.push_back({first.source, next->destination});
        }
        journal.put(earlier);
    }
}

/// Returns the retired sources of these moves and batches. Throws for an id that is neither.
std::vector<Retired> sources_of(const std::vector<std::string>& ids, const Journal& journal) {
    std::map<std::string, Retired, std::greater<>> found;
    const auto add = [&](const std::string& move) {
        auto retired = journal.retired.index().of_move(move);
        if (retired) found[move] = *retired;
        return retired.has_value();
    };
    for (const auto& id : ids) {
        if (id.starts_with(batch_id_prefix)) {
            journal.batches.get(id);
            for (const auto& entry : journal.batches.entries(id)) add(entry.move);
        } else if (!add(id)) {
            journal.moves.get(id);
        }
    }
    std::vector<Retired> all;
    for (auto& [move, retired] : found) all.push_back(std::move(retired));
    return all;
}

/// Follows renames of the source's pool and the copy's by id, while the history has the move.
Retired in_present_pools(Retired retired, const MoveJournal& moves, PoolReader& storage) {
    const auto move = moves.look_up(retired.move);
    for (auto* pool : {&retired.image.pool, &retired.successor.pool})
        pool->name = move ? move->present_name_of(*pool, storage) : pool->name;
    return retired;
}

/// Holds the pools that an image needs, and the number of its ancestors.
struct Descent {
    std::vector<PoolSpec> pools{};
    std::size_t depth = 0;
    /// This error ended the search early.
    std::optional<std::string> failure{};
};

Descent descent_of(const Retired& retired, const MoveJournal& moves, ImageReader& storage) {
    // Only damaged headers make a loop.
    constexpr std::size_t most_ancestors = 1000;
    Descent descent;
    try {
        for (auto next = in_present_pools(retired, moves, storage).image;
             descent.depth < most_ancestors; ++descent.depth) {
            descent.pools.push_back(next.pool);
            const auto image = inspect_if_whole(next, storage);
            if (image) descent.pools.push_back({next.pool.cluster, image->data_pool});
            if (!image || !image->parent) break;
            next = image->parent->image;
        }
    } catch (const Error& error) {
        descent.failure = error.what();
    }
    return descent;
}

class Purge {
public:
    Purge(Journal& journal, Storage& storage, const PurgeRequest& request, const Order& order)
        : journal_(journal), storage_(storage), request_(request), order_(order), now_(order.at) {}

    PurgeReport run() {
        for (const auto& listed : selected()) {
            // Purging a later source of the same volume may have changed this record.
            const auto retired = journal_.retired.index().find(listed.image).value_or(listed);
            auto& entry = add_entry(retired);
            try {
                purge(retired, entry);
            } catch (const Error& error) {
                if (!journal_.open()) throw;
                entry.detail = error.what();
                entry.failed = true;
            }
        }
        return std::move(report_);
    }

private:
    PurgedSource& add_entry(const Retired& retired) {
        return report_.sources.emplace_back(
            PurgedSource{retired.name, retired.image.id, retired.move});
    }

    /// Lists clones first, since each keeps its parent from being removed.
    std::vector<Retired> selected() {
        const auto& wanted = request_.pool;
        std::multimap<std::size_t, Retired, std::greater<>> by_depth;
        for (auto& retired : request_.ids ? sources_of(*request_.ids, journal_)
                                          : journal_.retired.index().newest()) {
            if (wanted && wanted->cluster != retired.image.pool.cluster) continue;
            const auto descent = descent_of(retired, journal_.moves, storage_);
            if (std::ranges::any_of(descent.pools, [&](const PoolSpec& pool) {
                    return wanted.value_or(pool).holds(pool);
                })) {
                by_depth.emplace(descent.depth, std::move(retired));
            } else if (descent.failure) {
                auto& entry = add_entry(retired);
                entry.detail = "it is unknown whether it needs the pool: " + *descent.failure;
                entry.failed = true;
            }
        }
        std::vector<Retired> all;
        for (auto& [depth, retired] : by_depth) all.push_back(std::move(retired));
        return all;
    }

    /// These reasons hold even if the image is gone.
    std::optional<std::string> reason_to_wait(const Retired& retired) const {
        bool unfinished = false;
        journal_.moves.with_unfinished(
            [&](const Unfinished& jobs) { unfinished = jobs.moves.contains(retired.move); });
        if (unfinished) return "its move has not ended";
        if (const auto undos = journal_.moves.unfinished(
                [&](const MoveRecord& move) { return move.route.reused == retired.image; });
            !undos.empty())
            return "the volume is going back onto it, in move " + undos.front().id;
        if (std::ranges::count(journal_.moves.open_hand_overs(), retired.move) > 0)
            return "the workflow that asked for its move has not closed its hand-over";
        return std::nullopt;
    }

    std::optional<std::string> reason_to_keep(const Retired& retired, const SurveyedImage& image) {
        if (!image.trashed) return "it is not in the trash; it is called " + image.name;
        // A downgrade forgets which undo has left the image under a staging name.
        const auto undo = MoveNames(MoveNames::move_of(image.name).value_or(""));
        if (image.name != retired.name_in_trash() && image.name != undo.staging())
            return "someone has restored it, and trashed it again as " + image.name;
        if (now_ < retired.expires && !request_.now.value_or(false))
            return "its deferment ends at " + to_string(retired.expires);
        if (const auto watchers = storage_.watchers(retired.image); !watchers.empty())
            return "it is open in " + join(watchers);
        auto children = storage_.children(retired.image);
        std::erase_if(children, [&](const auto& child) { return would_be_gone_.contains(child); });
        if (!children.empty()) return fmt::format("it has children: {:.500}", join(children));
        return std::nullopt;
    }

    /// Without an object map, an exact figure would take as long as the removal.
    std::uint64_t most_bytes(const ImageRef& image, const ImageInfo& info) {
        return info.valid_fast_diff ? storage_.used_bytes(image, false)
                                    : info.size * (1 + info.snapshots.size());
    }

    /// The journal knows the images by the names that their pools had, and Ceph by the present
    /// ones.
    void purge(const Retired& stored, PurgedSource& entry) {
        const auto retired = in_present_pools(stored, journal_.moves, storage_);
        const auto last =
            in_present_pools(journal_.retired.index().latest(stored), journal_.moves, storage_);
        const bool early = now_ < retired.expires;
        const bool has_pool = storage_.exists(retired.image.pool);
        const auto info = inspect_if_whole(retired.image, storage_);
        std::optional<SurveyedImage> image;
        if (info) image = {retired.image.id, info->name, info->trashed};
        if (!info && has_pool) image = listing_of(retired.image, storage_);
        auto keep = reason_to_wait(stored);
        if (!keep && image) keep = reason_to_keep(retired, *image);
        if (!keep && image) keep = last_copy_reason(retired, last, storage_);
        if (!keep && info && was_written(retired, storage_))
            keep = "it has been written to since its move. If those writes are not wanted, " +
                   removal_by_hand(retired);
        const auto bytes = info && !keep ? most_bytes(retired.image, *info) : 0;
        // Again, since an undo may have begun meanwhile.
        if (!keep) keep = reason_to_wait(stored);
        if (!keep && early && !has_pool)
            keep = "its pool cannot be found, and its deferment has not ended";
        entry.detail = keep.value_or(
            !image ? "it was gone already" : "the volume is now " + to_string(last.location.image));
        if (keep) return;
        if (!request_.dry_run) {
            if (image) storage_.purge(retired.image, early ? Deferment::end : Deferment::keep);
            log::info(log::job(retired.move),
                      fmt::format("{} has purged its source, {} (id {})", order_.by,
                                  to_string(retired.name), retired.image.id));
            journal_.history.amend(
                retired.move, [&](MoveRecord& move) { note_order(move.asked.orders, order_); });
            relink_earlier_sources(journal_.retired, stored);
            journal_.retired.erase(retired.move);
        } else if (image) {
            would_be_gone_.insert(to_string(ImageSpec{retired.image.pool, image->name}));
        }
        entry.removed = true;
        entry.bytes_freed = bytes;
    }

    Journal& journal_;
    Storage& storage_;
    const PurgeRequest& request_;
    const Order& order_;
    const Time now_;
    std::set<std::string> would_be_gone_;
    PurgeReport report_;
};

}  // namespace

PurgeReport purge_retired(Journal& journal, Storage& storage, const PurgeRequest& request,
                          const Order& order) {
    if (request.now.value_or(false) && !request.selects()) {
        throw Error(code::bad_request, "a purge before the deferment's end needs a pool or moves",
                    "Give --pool, or the ids of moves or batches.");
    }
    if (request.pool) require_pool(storage, *request.pool);
    return Purge(journal, storage, request, order).run();
}

}  // namespace poolshift
