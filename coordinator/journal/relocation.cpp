#include "coordinator/journal/relocation.hpp"

#include <fmt/core.h>

#include "coordinator/journal/journal.hpp"
#include "coordinator/journal/state.hpp"
#include "poolshift/model/codec.hpp"

namespace poolshift {
namespace {

constexpr int most_signposts = 32;
constexpr std::size_t moved_at_a_time = 200;

std::optional<Signpost> signpost_in(Store& store) {
    const auto text = read_record(store, JournalObject::journal, key::signpost);
    return text ? std::optional(decode<Signpost>(*text)) : std::nullopt;
}

std::string revision_of(Store& store, JournalObject object) {
    return read_record(store, object, Store::revision_key).value_or("");
}

/// Writes a copy of the journal. Each write is a compare-and-swap on the revisions that the store
/// had at the start, so a leader that was stalled cannot overwrite a successor's copy.
class Arrival {
public:
    Arrival(Store& store, Epoch epoch, Signpost signpost)
        : store_(store), epoch_(epoch), signpost_(std::move(signpost)) {
        for (const auto object : journal_objects) revisions_[object] = revision_of(store, object);
    }

    void begin() {
        const auto present = signpost_in(store_);
        const bool is_taken =
            present ? present->to == signpost_.to && present->from != signpost_.from
                    : read_record(store_, JournalObject::journal, key::level).has_value();
        if (is_taken) {
            throw Error(code::conflict, to_string(signpost_.to) + " has a journal already",
                        "Nothing was changed. Choose another pool.");
        }
        commit(JournalObject::journal, {{{key::signpost, encode(signpost_)}}});
    }

    void copy(Store& from, JournalObject object) {
        Writes writes;
        const auto flush = [&](std::size_t least) {
            if (writes.set.size() + writes.erase.size() >= least)
                commit(object, std::exchange(writes, {}));
            return true;
        };
        for_each_record(store_, object, "", [&](const auto& name, const auto& /*text*/) {
            if (name != key::signpost) writes.erase.push_back(name);
            return flush(moved_at_a_time);
        });
        flush(0);
        for_each_record(from, object, "", [&](const auto& name, const auto& text) {
            writes.set[name] = text;
            return flush(moved_at_a_time);
        });
        flush(0);
    }

    void commit(JournalObject object, Writes writes) {
        auto next = fmt::format("{}:{}-{}", epoch_, signpost_.id, ++writes_);
        if (!store_.commit(rados_name(object), {revisions_[object], next, std::move(writes.set),
                                                std::move(writes.erase)}))
            throw Error(code::conflict,
                        "someone else writes a journal to " + to_string(signpost_.to));
        revisions_[object] = std::move(next);
    }

private:
    Store& store_;
    Epoch epoch_;
    Signpost signpost_;
    std::map<JournalObject, std::string> revisions_;
    std::uint64_t writes_ = 0;
};

}  // namespace

void Journal::move_to(Store& other, const Signpost& signpost, const LoggedEvent& last) {
    const std::scoped_lock lock(state_->mutex);
    Arrival arrival(other, epoch(), signpost);
    // No successor has written to that store before its revisions were read.
    require_latest();
    arrival.begin();
    for (const auto object : journal_objects) arrival.copy(state_->store, object);
    arrival.commit(JournalObject::events,
                   {{{key::newest_first(key::event, last.id), encode(last)}}});
    state_->writer.commit(JournalObject::journal, {{{key::signpost, encode(signpost)}}});
    close();
}

bool has_signpost(Store& store) { return signpost_in(store).has_value(); }

std::shared_ptr<Store> find_journal(const OpenStore& open, PoolSpec& pool) {
    auto here = pool;
    for (int step = 0; step < most_signposts; ++step) {
        auto store = open(here);
        const auto revision = revision_of(*store, JournalObject::journal);
        const auto signpost = signpost_in(*store);
        if (!signpost) {
            pool = here;
            return store;
        }
        if (signpost->to != here) {
            here = signpost->to;
        } else if (signpost_in(*open(signpost->from)) != signpost) {
            here = signpost->from;
        } else {
            store->commit(rados_name(JournalObject::journal),
                          {revision, revision + "-arrived", {}, {key::signpost}});
        }
    }
    throw Error(code::bad_config,
                fmt::format("the journal's way from {} leads in a circle", to_string(pool)),
                "Set `journal_pool` to the pool that has it, or restore it into a new pool.");
}

}  // namespace poolshift
