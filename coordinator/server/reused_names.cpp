#include "coordinator/server/reused_names.hpp"

namespace poolshift {
namespace {

constexpr std::size_t names_at_a_time = 200;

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
