#include "coordinator/journal/backup.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "poolshift/model/log.hpp"
#include "poolshift/model/text.hpp"

namespace poolshift {
namespace {

using Contents = std::map<Book, std::map<std::string, std::string>>;

constexpr std::size_t written_at_a_time = 1000;

Contents read_all(Store& store) {
    Contents contents;
    // The live records first: a move that ends meanwhile is then in both books, not in neither.
    for (const auto book : all_books) {
        for_each_record(store, book, "", [&](const auto& name, const auto& text) {
            contents[book][name] = text;
            return true;
        });
    }
    return contents;
}

[[noreturn]] void refuse(const std::string& why) {
    throw Error("bad-backup", "the backup " + why, "Nothing was changed. Use another backup.");
}

/// One line of a backup at a time, so that the digest is the same whatever the line endings.
std::string digest_with(const std::string& earlier, std::string_view line) {
    return digest_of(earlier + std::string(line));
}

Contents parse(std::string_view backup, BackupMark& mark) {
    const auto lines = lines_of(backup);
    if (lines.empty()) refuse("is empty");
    Contents contents;
    try {
        mark = decode<BackupMark>(lines.front());
        require_level(mark.levels, supported_levels(), fmt::format("poolshift {}", version()));
        if (lines.size() != mark.records + 2 || lines.back() != lines.front())
            refuse("is cut short");
        std::string digest;
        for (std::size_t index = 1; index <= mark.records; ++index) {
            digest = digest_with(digest, lines[index]);
            auto line = decode<BackupLine>(lines[index]);
            const auto book = enum_named<Book>(line.book);
            if (!book) refuse(fmt::format("has a record of the unknown object '{}'", line.book));
            check_record(*book, line.key, line.text);
            contents[*book][line.key] = std::move(line.text);
        }
        if (digest != mark.digest) refuse("does not match its digest");
    } catch (const Error& error) {
        if (error.code() == code::bad_record)
            refuse(fmt::format("cannot be read: {}", error.what()));
        if (error.code() != code::unsupported_level) throw;
        throw Error(error.code(), "the backup is of a level that this version cannot read",
                    "Nothing was changed. Restore it with the version that made it.");
    }
    return contents;
}

/// Who belongs to the fleet is newer than the backup, where the journal still knows: a host that
/// was left out would hide its guests, and a removed one must stay out.
void keep_membership(Contents& restored, Contents& present) {
    auto& live = restored[Book::journal];
    auto fleet = live.contains(key::fleet) ? decode<FleetRecord>(live[key::fleet]) : FleetRecord{};
    fleet.invitations.clear();
    fleet.rollout.reset();
    for (const auto& [name, text] : present[Book::journal]) {
        if (name.starts_with(key::member)) live[name] = text;
        if (name != key::fleet) continue;
        for (const auto& newer : decode<FleetRecord>(text).revoked) {
            std::erase_if(fleet.revoked, [&](const auto& old) { return old.name == newer.name; });
            fleet.revoked.push_back(newer);
            if (!present[Book::journal].contains(key::member + newer.name))
                live.erase(key::member + newer.name);
        }
    }
    live[key::fleet] = encode(fleet);
}

/// Agents take a move that the journal lacks for one that was forgotten, and let go of its cutover.
void keep_later_jobs(Contents& restored, Contents& present) {
    auto& live = restored[Book::journal];
    const auto before = live;
    for (const auto& [name, text] : present[Book::journal]) {
        if (name.starts_with(key::batch) || name.starts_with(key::hand_over))
            live.emplace(name, text);
        if (!name.starts_with(key::move)) continue;
        auto move = decode<MoveRecord>(text);
        if (before.contains(name)) {
            const auto clients = move.clients;
            move = decode<MoveRecord>(live[name]);
            move.clients.insert(move.clients.end(), clients.begin(), clients.end());
        } else if (before.contains(key::batch + move.batch)) {
            // That batch's counts do not have it.
            move.batch.clear();
        }
        live[name] = encode(move);
    }
}

std::size_t mark_unfinished(Contents& restored, Contents& present, Time now) {
    auto& live = restored[Book::journal];
    std::size_t moves = 0;
    std::erase_if(live, [](const auto& record) {
        return record.first.starts_with(key::notice) || record.first == key::leader;
    });
    for (auto& [name, text] : live) {
        if (!name.starts_with(key::move)) continue;
        auto move = decode<MoveRecord>(text);
        move.restored = true;
        move.waiting.reset();
        // What an operator has done to its images since must not be taken for the move's own work.
        const auto ended = present[Book::history].find(key::newest_first(key::move, move.id));
        const auto error = ended == present[Book::history].end()
                               ? std::nullopt
                               : decode<MoveRecord>(ended->second).error;
        if (error && error->code == "forgotten") {
            if (!is_at_rest(move.state)) move.enter(MoveState::needs_attention, now);
            move.error = Problem{"restored", "it was forgotten after the backup",
                                 fmt::format("Run `poolshift forget {}` again.", move.id)};
        }
        text = encode(move);
        ++moves;
    }
    return moves;
}

/// Takes them out, and returns their keys.
std::map<Book, std::vector<std::string>> drop_damaged(Contents& contents) {
    std::map<Book, std::vector<std::string>> dropped;
    for (const auto book : all_books) {
        std::erase_if(contents[book], [&](const auto& record) {
            try {
                check_record(book, record.first, record.second);
                return false;
            } catch (const Error& error) {
                log::warning("restore", fmt::format("dropping {}: {}", record.first, error.what()));
                dropped[book].push_back(record.first);
                return true;
            }
        });
    }
    return dropped;
}

std::optional<FleetLevel> readable_levels(Store& store) {
    try {
        const auto levels = Journal::levels_in(store);
        bool has_members = false;
        for_each_record(
            store, Book::journal, key::member,
            [&](const auto& /*name*/, const auto& /*text*/) { return !(has_members = true); });
        // A journal that `init` has only just made says nothing of the fleet, unless it is above
        // us.
        if (levels && levels->level > supported_levels().newest) adopt_level(*levels);
        return has_members ? levels : std::nullopt;
    } catch (const Error& error) {
        if (error.code() != code::bad_record) throw;
        return std::nullopt;
    }
}

}  // namespace

std::string make_backup(Store& store, Time now) {
    const auto levels = Journal::levels_in(store);
    if (!levels) throw Error(code::not_found, "there is no journal", "Run `poolshift init`.");
    adopt_level(*levels);
    BackupMark mark{*levels, now};
    std::string lines;
    for (const auto& [book, records] : read_all(store)) {
        for (const auto& [name, text] : records) {
            check_record(book, name, text);
            const auto line = encode(BackupLine{std::string(name_of(book)), name, text});
            mark.digest = digest_with(mark.digest, line);
            ++mark.records;
            lines += line + "\n";
        }
    }
    if (Journal::levels_in(store) != levels)
        throw Error(code::busy, "the fleet's level changed meanwhile", "Back it up again.");
    return encode(mark) + "\n" + lines + encode(mark) + "\n";
}

void check_backup(std::string_view backup) {
    BackupMark mark;
    parse(backup, mark);
}

std::size_t restore_backup(Store& store, std::string_view backup, Time now) {
    BackupMark mark;
    auto restored = parse(backup, mark);
    // A restore is no way to change the level, which agents have on their disks too.
    auto levels = readable_levels(store).value_or(mark.levels);
    if (mark.levels.level > levels.level) {
        throw Error(code::unsupported_level,
                    fmt::format("the backup is of level {}, and the fleet of {}", mark.levels.level,
                                levels.level),
                    "Nothing was changed. Upgrade the fleet first.");
    }
    levels.generation =
        std::max(levels.generation + 1, std::uint64_t(now.time_since_epoch().count()));
    adopt_level(levels);

    Ledger ledger(store, Epoch(now.time_since_epoch() / std::chrono::seconds(1)));
    auto present = read_all(store);
    auto dropped = drop_damaged(present);
    keep_membership(restored, present);
    keep_later_jobs(restored, present);
    const auto unfinished = mark_unfinished(restored, present, now);
    restored[Book::journal][key::level] = encode(StoredLevel{levels});
    // The live records last and in one write, so that an interrupted restore can be run again.
    for (const auto book : {Book::history, Book::keys, Book::retired, Book::journal}) {
        // What has ended since the backup is true all the same, and stays.
        if (book != Book::journal) present[book].merge(restored[book]);
        auto& wanted = book == Book::journal ? restored[book] : present[book];
        Writes writes{.erase = dropped[book]};
        for (const auto& [name, text] : present[book]) {
            if (!wanted.contains(name)) writes.erase.push_back(name);
        }
        for (const auto& [name, text] : wanted) {
            writes.set[name] = relevel(text);
            if (book != Book::journal && writes.set.size() == written_at_a_time)
                ledger.commit(book, std::exchange(writes, {}));
        }
        ledger.commit(book, std::move(writes));
    }
    return unfinished;
}

}  // namespace poolshift
