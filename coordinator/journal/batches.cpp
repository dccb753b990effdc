#include "coordinator/journal/batches.hpp"

#include "coordinator/journal/state.hpp"

namespace poolshift {

std::optional<std::string> BatchJournal::made_from(const std::string& digest) const {
    const std::scoped_lock lock(state.memory);
    for (const auto& [id, batch] : state.live.jobs.batches) {
        if (batch.digest == digest) return id;
    }
    return std::nullopt;
}

std::string BatchJournal::add(const BatchRecord& batch,
                              const std::function<void(BatchChange&)>& fill) {
    const std::scoped_lock lock(state.mutex);
    if (const auto earlier = made_from(batch.digest)) return *earlier;
    BatchChange made{batch};
    fill(made);
    state.write_jobs(made.moves, made.batch, made.entries);
    return batch.id;
}

void BatchJournal::modify(const std::string& id, const std::function<void(BatchChange&)>& change) {
    const std::scoped_lock lock(state.mutex);
    BatchChange made{get(id), MoveJournal{state}.unfinished(
                                  [&](const MoveRecord& move) { return move.batch == id; })};
    change(made);
    state.write_jobs(made.moves, made.batch, made.entries);
}

BatchRecord BatchJournal::get(const std::string& id) const {
    std::unique_lock lock(state.memory);
    state.writer.require_open();
    if (const auto found = state.live.jobs.batches.find(id); found != state.live.jobs.batches.end())
        return found->second;
    lock.unlock();
    if (const auto text =
            read_record(state.store, JournalObject::history, key::newest_first(key::batch, id)))
        return decode<BatchRecord>(*text);
    throw Error(code::not_found, "there is no " + id, "See `poolshift list --batches`.");
}

std::vector<BatchEntry> BatchJournal::entries(const std::string& id) const {
    std::map<ImageSpec, BatchEntry> found;
    MoveJournal{state}.with_unfinished([&](const Unfinished& jobs) {
        for (const auto& [move_id, move] : jobs.moves) {
            if (move.batch == id) found[move.request.source] = entry_of(move);
        }
    });
    for_each_record(state.store, JournalObject::history, key::entry + id + "/",
                    [&](const auto& /*name*/, const auto& text) {
                        const auto entry = decode<StoredEntry>(text).entry;
                        found.emplace(entry.source, entry);
                        return true;
                    });
    std::vector<BatchEntry> all;
    for (auto& [source, entry] : found) all.push_back(std::move(entry));
    return all;
}

}  // namespace poolshift
