#include "coordinator/journal/backup.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/records/batch_record.hpp"
#include "poolshift/model/migration.hpp"
#include "poolshift/support/encoding.hpp"
#include "poolshift/support/log.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

using Contents = std::map<JournalObject, std::map<std::string, std::string>>;

constexpr std::size_t restored_at_a_time = 1000;

Contents read_all(Store& store) {
    Contents contents;
    // The live records are read first, so a move that ends meanwhile is seen twice and not lost.
    for (const auto object : journal_objects) {
        for_each_record(store, object, "", [&](const auto& name, const auto& text) {
            contents[object][name] = text;
            return true;
        });
    }
    return contents;
}

[[noreturn]] void refuse(const std::string& why) {
    throw Error(code::bad_backup, "the backup " + why);
}

/// Adds one line of a backup to the digest, which thus does not depend on the line endings.
std::string digest_with(const std::string& earlier, std::string_view line) {
    return digest_of(earlier + std::string(line));
}

Contents parse(std::string_view backup, BackupMark& mark) {
    const auto lines = lines_of(backup);
    if (lines.empty()) refuse("is empty");
    Contents contents;
    try {
        mark = decode<BackupMark>(lines.front());
        mark.levels = migrated(mark.levels);
        require_level(mark.levels, supported_levels(), fmt::format("poolshift {}", version()));
        // An editor may have put a byte order mark before the first line.
        if (lines.size() != mark.records + 2 || !lines.front().ends_with(lines.back()))
            refuse("is cut short");
        std::string digest;
        for (std::size_t index = 1; index <= mark.records; ++index) {
            digest = digest_with(digest, lines[index]);
            auto line = decode<BackupLine>(lines[index]);
            const auto object = enum_named<JournalObject>(line.book);
            if (!object) refuse(fmt::format("has a record of the unknown object '{}'", line.book));
            check_record(*object, line.key, line.text);
            contents[*object][line.key] = std::move(line.text);
        }
        if (digest != mark.digest) refuse("does not match its digest");
    } catch (const Error& error) {
        if (error.code() == code::bad_record)
            refuse(fmt::format("cannot be read: {}", error.what()));
        if (error.code() != code::unsupported_level) throw;
        throw Error({error.code()}, "the backup is of a level that this version cannot read",
                    "Nothing was changed. Restore it with the version that made it.");
    }
    return contents;
}

/// Keeps the journal's members and revocations, which are newer than the backup's. A host that was
/// left out would hide its guests, and a removed host must stay out.
void keep_membership(Contents& restored, Contents& present) {
    auto& live = restored[JournalObject::journal];
    auto fleet = live.contains(key::fleet) ? decode<FleetRecord>(live[key::fleet]) : FleetRecord{};
    fleet.invitations.clear();
    fleet.rollout.reset();
    // The backup's sightings are dropped, since a host may have named any image since.
    std::erase_if(restored[JournalObject::history],
                  [](const auto& record) { return record.first.starts_with(key::host); });
    for (const auto& [name, text] : present[JournalObject::journal]) {
        if (name.starts_with(key::member)) live[name] = text;
        // The members may have stopped trusting the backup's authority.
        if (name == key::authority && decode<trust::Authority>(text).link) live[name] = text;
        if (name != key::fleet) continue;
        const auto now = decode<FleetRecord>(text);
        fleet.maintenance = now.maintenance;
        for (const auto& newer : now.revoked) {
            std::erase_if(fleet.revoked, [&](const auto& old) { return old.name == newer.name; });
            fleet.revoked.push_back(newer);
            if (!present[JournalObject::journal].contains(key::member + newer.name))
                live.erase(key::member + newer.name);
        }
    }
    live[key::fleet] = encode(fleet);
}

/// Agents take a move that the journal lacks for one that was forgotten, and let go of its cutover.
void keep_later_jobs(Contents& restored, Contents& present) {
    auto& live = restored[JournalObject::journal];
    const auto before = live;
    for (const auto& [name, text] : present[JournalObject::journal]) {
        if (name.starts_with(key::batch)) live.emplace(name, text);
        if (name.starts_with(key::hand_over)) live[name] = text;
        if (!name.starts_with(key::move)) continue;
        auto move = decode<MoveRecord>(text);
        if (before.contains(name)) {
            const auto clients = move.clients;
            move = decode<MoveRecord>(live[name]);
            move.clients.insert(move.clients.end(), clients.begin(), clients.end());
        } else if (before.contains(key::batch + move.batch)) {
            // The restored batch's counts do not include this move.
            move.batch.clear();
        }
        live[name] = encode(move);
    }
}

std::size_t mark_unfinished(Contents& restored, Contents& present, Time now) {
    auto& live = restored[JournalObject::journal];
    std::size_t moves = 0;
    std::erase_if(live, [](const auto& record) {
        return record.first.starts_with(key::notice) || record.first == key::leader;
    });
    for (auto& [name, text] : live) {
        if (!name.starts_with(key::move)) continue;
        auto move = decode<MoveRecord>(text);
        move.restored = true;
        move.waiting.reset();
        // An operator's later changes to the images must not be taken for the move's own work.
        const auto ended =
            present[JournalObject::history].find(key::newest_first(key::move, move.id));
        const auto error = ended == present[JournalObject::history].end()
                               ? std::nullopt
                               : decode<MoveRecord>(ended->second).error;
        if (error && (error->code == code::forgotten || error->code == code::images_diverged)) {
            if (!is_at_rest(move.state)) move.enter(MoveState::needs_attention, now);
            move.error = Problem{code::restored, "an operator ended it after the backup",
                                 fmt::format("Run `poolshift forget {}`.", move.id)};
        }
        text = encode(move);
        ++moves;
    }
    return moves;
}

/// Removes the records that cannot be read, and returns their keys.
std::map<JournalObject, std::vector<std::string>> drop_damaged(Contents& contents) {
    std::map<JournalObject, std::vector<std::string>> dropped;
    for (const auto object : journal_objects) {
        std::erase_if(contents[object], [&](const auto& record) {
            try {
                check_record(object, record.first, record.second);
                return false;
            } catch (const Error& error) {
                log::warning("restore", fmt::format("dropping {}: {}", record.first, error.what()));
                dropped[object].push_back(record.first);
                return true;
            }
        });
    }
    return dropped;
}

void change_authority(Contents& contents,
                      const std::function<trust::Authority(const trust::Authority&)>& change) {
    auto& live = contents[JournalObject::journal];
    if (live.contains(key::authority))
        live[key::authority] = encode(change(decode<trust::Authority>(live[key::authority])));
}

std::optional<FleetLevel> readable_levels(Store& store) {
    try {
        const auto levels = stored_levels(store);
        bool has_members = false;
        for_each_record(
            store, JournalObject::journal, key::member,
            [&](const auto& /*name*/, const auto& /*text*/) { return !(has_members = true); });
        // A journal that `init` has only just made says nothing of the fleet, unless its level is
        // too new for this program.
        if (levels && levels->level > supported_levels().newest) adopt_level(*levels);
        return has_members ? levels : std::nullopt;
    } catch (const Error& error) {
        if (error.code() != code::bad_record) throw;
        return std::nullopt;
    }
}

}  // namespace

std::string make_backup(Store& store, const std::filesystem::path& keys, Time now) {
    const auto levels = stored_levels(store);
    if (!levels) throw Error(code::not_found, "there is no journal", "Run `poolshift init`.");
    adopt_level(*levels);
    BackupMark mark{*levels, now};
    std::string lines;
    auto contents = read_all(store);
    // Version 0.2 could not restore them.
    if (levels->writing < 3) contents.erase(JournalObject::events);
    change_authority(contents,
                     [&](const auto& stored) { return trust::require_key(stored, keys); });
    for (const auto& [object, records] : contents) {
        for (const auto& [name, text] : records) {
            check_record(object, name, text);
            const auto line = encode(BackupLine{std::string(name_of(object)), name, text});
            mark.digest = digest_with(mark.digest, line);
            ++mark.records;
            lines += line + "\n";
        }
    }
    if (stored_levels(store) != levels)
        throw Error(code::busy, "the fleet's level changed meanwhile", "Back it up again.");
    return encode(mark) + "\n" + lines + encode(mark) + "\n";
}

void check_backup(std::string_view backup) {
    BackupMark mark;
    parse(backup, mark);
}

std::size_t restore_backup(Store& store, std::string_view backup, const std::filesystem::path& keys,
                           Time now) {
    BackupMark mark;
    auto restored = parse(backup, mark);
    // A restore is no way to change the level, which agents have on their disks too.
    auto levels = migrated(readable_levels(store).value_or(mark.levels));
    if (mark.levels.level > levels.level) {
        throw Error(code::unsupported_level,
                    fmt::format("the backup is of level {}, and the fleet of {}", mark.levels.level,
                                levels.level),
                    "Nothing was changed. Upgrade the fleet first.");
    }
    levels.generation =
        std::max(levels.generation + 1, std::uint64_t(now.time_since_epoch().count()));
    adopt_level(levels);
    change_authority(restored, [&](const auto& saved) {
        if (!keys.empty()) trust::save_key(saved, keys);
        return trust::for_journal(saved);
    });
    JournalWriter writer(store, Epoch(now.time_since_epoch() / std::chrono::seconds(1)));
    auto present = read_all(store);
    auto dropped = drop_damaged(present);
    keep_membership(restored, present);
    keep_later_jobs(restored, present);
    const auto unfinished = mark_unfinished(restored, present, now);
    restored[JournalObject::journal][key::level] = encode(StoredLevel{levels});
    // The live records go last and in one write, so that an interrupted restore can be run again.
    for (const auto object : {JournalObject::history, JournalObject::keys, JournalObject::retired,
                              JournalObject::events, JournalObject::journal}) {
        // Records of what has ended since the backup are still true, and stay.
        if (object != JournalObject::journal) present[object].merge(restored[object]);
        auto& wanted = object == JournalObject::journal ? restored[object] : present[object];
        Writes writes{.erase = dropped[object]};
        for (const auto& [name, text] : present[object]) {
            if (!wanted.contains(name)) writes.erase.push_back(name);
        }
        for (const auto& [name, text] : wanted) {
            writes.set[name] = relevel(text);
            if (object != JournalObject::journal && writes.set.size() == restored_at_a_time)
                writer.commit(object, std::exchange(writes, {}));
        }
        writer.commit(object, std::move(writes));
    }
    return unfinished;
}

}  // namespace poolshift
