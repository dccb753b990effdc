// tests/golden/level-N holds every record and message of that level, with each field set but the
// extra ones, and the names of every enum in them. A released level's files never change.

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <set>

#include "agents/host/cutover/record.hpp"
#include "agents/host/seen.hpp"
#include "coordinator/journal/backup.hpp"
#include "coordinator/journal/journal.hpp"
#include "poolshift/cutover/claim.hpp"
#include "poolshift/support/files.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"
#include "tests/fakes/fake_store.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

std::string golden(int level, const char* name) {
    return read_file(fmt::format("tests/golden/level-{}/{}", level, name), mib).value_or("");
}

std::string kind_in(std::string_view line) { return nlohmann::json::parse(line).at("kind"); }

/// A program of that level refuses a document that lacks one of its fields, or has another.
std::set<std::string> fields_in(std::string_view line) {
    std::set<std::string> fields;
    const auto flat = nlohmann::json::parse(line).flatten();
    for (const auto& field : flat.items()) {
        // Level 1's throttle is optional, and its lists are empty now.
        if (mentions(field.key(), "/throttle/") || mentions(field.key(), "/extra/")) continue;
        // This list is always empty now.
        if (mentions(field.key(), "/qemu/clients")) {
            fields.insert("/qemu/clients");
            continue;
        }
        fields.insert(field.key().substr(0, field.key().find_last_not_of("/0") + 1));
    }
    return fields;
}

/// This release reads neither the messages and the agent's records of level 1's engine (see
/// migration_test.cpp), nor the notes with which version 0.2 lifted blocklist entries.
bool is_no_longer_read(std::string_view line) {
    const auto kind = kind_in(line);
    return kind == "throttle" || kind == "cutover" || kind == "qemu-note" ||
           (kind == "cutover-request" && !mentions(std::string(line), "terms"));
}

struct Samples {
    template <class T>
    void fill(T& value) {
        if constexpr (Record<T>) {
            for_each_field(value, [this](const char* key, auto& field) {
                if (key != extra_key) this->fill(field);
            });
        } else if constexpr (NamedEnum<T>) {
            enums.insert(join(names<T>(), " "));
        } else if constexpr (std::same_as<T, ImageSpec> || std::same_as<T, PoolSpec>) {
            value =
                T::parse(std::same_as<T, PoolSpec> ? "far::pool/space" : "far::pool/space/image");
        } else if constexpr (std::same_as<T, std::string>) {
            value = "text";
        } else if constexpr (requires { value.has_value(); }) {
            fill(value.emplace());
        } else if constexpr (requires { value.emplace_back(); }) {
            fill(value.emplace_back());
        } else if constexpr (requires { typename T::mapped_type; }) {
            fill(value["key"]);
        } else if constexpr (std::same_as<T, Time>) {
            value = Time(Millis(1));
        } else {
            value = T(1);
        }
    }

    template <class... Types>
    void add() {
        const auto one = [this]<class T>(T value) {
            fill(value);
            const auto text = encode(value);
            EXPECT_TRUE(decode<T>(text) == value) << text;
            lines += text + "\n";
            rewriters[kind_in(text)] = [](std::string_view line) {
                return encode(decode<T>(line));
            };
        };
        (one(Types{}), ...);
    }

    Samples() {
        add<AccessRequest, CutoverRequest, CutoverStatus, Heartbeat, HeartbeatReply, HostHealth,
            HostReport, InventoryRequest, Member, RepointRequest, GuardEntry, GuardList,
            agent::SeenEpoch, agent::SeenLevel, BackupLine, BackupMark, BatchRecord, FleetRecord,
            LoggedEvent, MoveKey, MoveRecord, Notice, Retired, Signpost, User, StoredAudit,
            StoredEntry, StoredLevel, trust::Authority, Claim, agent::CutoverRecord, HostRecord,
            MissedMove>();
    }

    std::string lines;
    std::set<std::string> enums;
    std::map<std::string, std::string (*)(std::string_view)> rewriters;
};

std::string sample_backup() {
    World world;
    FakeStore store(world);
    Journal journal(store, {"leader"});
    const auto move = new_move("02", {ImageSpec::parse("a/x")}, {}, {"move", "admin", world.now()});
    journal.batches.add({.id = "batch-01", .counts = {.volumes = 2, .refused = 1}},
                        [&](BatchChange& made) {
                            made.moves = {move};
                            made.entries = {{ImageSpec::parse("a/y")}};
                        });
    journal.retired.put({"00", ImageSpec::parse("a/z")});
    return make_backup(store, {}, world.now());
}

TEST(GoldenFiles, AreWhatThisProgramWritesSoAChangeOfFormatNeedsANewLevel) {
    write_at(supported_levels().newest);
    const Samples samples;
    const auto enums = join({samples.enums.begin(), samples.enums.end()}, "\n") + "\n";
    const int level = fleet_level().writing;
    if (golden(level, "formats.jsonl").empty()) {
        write_file("formats.jsonl", samples.lines);
        write_file("enums.txt", enums);
        write_file("backup.jsonl", sample_backup());
        FAIL() << "this level has no golden files; drafts are in the working folder";
    }
    EXPECT_EQ(samples.lines, golden(level, "formats.jsonl"));
    EXPECT_EQ(enums, golden(level, "enums.txt"));
}

TEST(GoldenFiles, OfLevel2HaveTheFieldsThatThisProgramWritesUntilTheFleetIsFinalized) {
    write_at(3);
    const Samples samples;
    const auto released = golden(2, "formats.jsonl");
    for (const auto line : lines_of(released)) {
        if (is_no_longer_read(line)) continue;
        const auto rewrite = samples.rewriters.at(kind_in(line));
        write_at(3);
        const auto raised = rewrite(line);
        EXPECT_EQ(relevel(line), raised);
        write_at(2);
        const auto lowered = rewrite(raised);
        EXPECT_EQ(relevel(raised), lowered);
        EXPECT_EQ(nlohmann::json::parse(lowered).at("level"), 2);
        EXPECT_EQ(fields_in(lowered), fields_in(line));
        write_at(3);
        EXPECT_EQ(rewrite(lowered), raised);
    }
}

TEST(Level2, HoldsNoCutoverWithATombstoneAndEveryClaimThatIsClosed) {
    const auto level_of = [](const auto& value) {
        return nlohmann::json::parse(encode(value))["level"];
    };
    Claim claim{.request = {.terms = {.tombstone = true}}, .overlay_versions = "digest"};
    write_at(2);
    EXPECT_EQ(level_of(claim), 3);
    claim.request.terms.tombstone = false;
    EXPECT_EQ(level_of(claim), 2);
    EXPECT_EQ(decode<Claim>(encode(claim)), claim);
    write_at(3);
    claim.request.terms.tombstone = true;
    claim.holder = Holder::nobody;
    EXPECT_EQ(level_of(claim), 2);
}

TEST(ExtraFields, AreKeptAndThoseOfALaterReleaseArePassedOver) {
    write_at(2);
    const auto text = golden(2, "extra.jsonl");
    const auto lines = lines_of(text);
    const auto extra_in = [](std::string_view line) {
        return nlohmann::json::parse(line).at("extra");
    };
    EXPECT_EQ(extra_in(encode(decode<MoveRecord>(lines.at(0)))), extra_in(lines[0]));
    EXPECT_EQ(encode(decode<BatchRecord>(lines.at(1))), lines[1]);
    const auto with = [](std::string_view line, const std::string& after, const char* more) {
        return std::string(line).insert(line.find(after) + after.size(), more);
    };
    const auto move = decode<MoveRecord>(lines[0]);
    EXPECT_EQ(move.extra.overlay_ms, Millis(1));
    EXPECT_EQ(decode<MoveRecord>(with(lines[0], R"("extra":{)", R"("later":[1],)")), move);
    const auto member = Member::self({"name", Role::agent}, "url", "");
    EXPECT_EQ(decode<Member>(with(encode(member), "{", R"("extra":{"later":1},)")), member);
    EXPECT_EQ(problem_of([&] { decode<MoveRecord>(with(lines[0], "{", R"("later":1,)")); }).code,
              code::bad_record);
    write_at(3);
}

TEST(GoldenFiles, ADamagedRecordIsRefusedInAChangeOfLevel) {
    write_at(2);
    EXPECT_EQ(problem_of([] { relevel(R"({"kind":"move","level":3})"); }).code, code::bad_record);
    write_at(3);
    EXPECT_EQ(problem_of([] { decode<MoveRecord>(R"({"kind":"move","level":2})"); }).code,
              code::bad_record);
}

TEST(GoldenFiles, CoverEveryKindInTheSource) {
    std::size_t kinds = 0;
    for (const char* folder : {"agents", "coordinator", "lib"}) {
        for (const auto& file : std::filesystem::recursive_directory_iterator(folder)) {
            if (file.path().extension() != ".cpp") continue;
            const auto text = read_file(file, mib).value();
            for (const auto line : lines_of(text))
                kinds += line.starts_with("POOLSHIFT_FORMAT(") ? 1U : 0U;
        }
    }
    write_at(supported_levels().newest);
    EXPECT_EQ(Samples().rewriters.size(), kinds);
}

TEST(GoldenFiles, OfEveryLevelOpenWhole) {
    for (int level = 1; level <= supported_levels().newest; ++level) {
        write_at(supported_levels().newest);
        const auto text = golden(level, "formats.jsonl");
        const auto lines = lines_of(text);
        ASSERT_FALSE(lines.empty());
        const Samples samples;
        for (const auto line : lines) {
            if (!is_no_longer_read(line)) samples.rewriters.at(kind_in(line))(line);
        }
        World world;
        FakeStore store(world);
        EXPECT_GT(restore_backup(store, golden(level, "backup.jsonl"), {}, world.now()), 0U);
        const Journal journal(store, {"leader"});
        EXPECT_FALSE(journal.retired.index().newest().empty());
        EXPECT_FALSE(journal.batches.entries(journal.history.batches("", 1).at(0).id).empty());
    }
}

}  // namespace
}  // namespace poolshift::testing
