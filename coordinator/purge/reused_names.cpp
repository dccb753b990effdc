#include "coordinator/purge/reused_names.hpp"

namespace poolshift {
namespace {

constexpr std::size_t names_at_a_time = 200;

/// Returns whether an undo gave this source its name back. Its record can outlive that: a forgotten
/// undo leaves the record, and a backup from before an undo brings it back.
bool was_undone(const Retired& retired, const RetiredIndex& index, ImageReader& storage) {
    if (const auto later = index.find(retired.successor)) return later->successor == retired.image;
    if (!storage.exists(retired.successor.pool)) return false;
    const auto copy = storage.inspect(retired.successor);
    return !copy || MoveNames::move_of(copy->name);
}

}  // namespace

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
            // Any other error means that the pool or cluster is gone, and the names stay guarded.
            if (error.outcome() == Outcome::unknown) throw;
            wanted.clear();
        }
    }
    for (auto& retired : page) {
        if (!retired.guarded || !names[retired.name.pool].contains(retired.name.name)) continue;
        const auto holder = storage.find(retired.name);
        // A move back to this name holds it only for now, and may yet back out.
        if (!holder || journal.moves.taken(retired.name, retired.name)) continue;
        if (*holder == retired.image) {
            if (was_undone(retired, journal.retired.index(), storage))
                journal.retired.erase(retired.move);
        } else if (journal.retired.index().of_move(retired.move) == retired) {
            retired.guarded = false;
            journal.retired.put(retired);
        }
    }
}

}  // namespace poolshift
