#include "coordinator/journal/migration.hpp"

#include "coordinator/journal/journal.hpp"
#include "poolshift/model/migration.hpp"

namespace poolshift {
namespace {

void check_records(Store& store, JournalObject object) {
    for_each_record(store, object, "", [&](const auto& name, const auto& text) {
        check_record(object, name, text);
        if (object == JournalObject::journal) require_no_level_1_cutover(text);
        return true;
    });
}

}  // namespace

void migrate_journal(Store& store, Time now) {
    for (const auto object : journal_objects) check_records(store, object);
    JournalWriter writer(store, 0);
    // The check is repeated: until the new epoch, a stalled predecessor could begin a cutover.
    check_records(store, JournalObject::journal);
    auto levels = migrated(stored_levels(store).value());
    levels.generation =
        std::max(levels.generation + 1, std::uint64_t(now.time_since_epoch().count()));
    // A record that a crash leaves at level 1 still opens.
    writer.commit(JournalObject::journal, {{{key::level, encode(StoredLevel{levels})}}});
    Journal(store, {}).levels.rewrite_records();
}

}  // namespace poolshift
