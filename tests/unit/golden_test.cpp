// tests/golden/level-N holds every record and message of that level, with each field set but the
// extra ones, and the names of every enum in them. A released level's files never change.

#include <fmt/core.h>

#include <set>

#include "agents/host/cutover/record.hpp"
#include "agents/host/level1/cutover_record.hpp"
#include "agents/host/seen.hpp"
#include "coordinator/journal/backup.hpp"
#include "coordinator/journal/journal.hpp"
#include "poolshift/model/claim.hpp"
#include "poolshift/support/files.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"
#include "tests/fakes/fake_store.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

std::string golden(int level, const char* name) {
    return read_file(fmt::format(POOLSHIFT_SOURCE "/tests/golden/level-{}/{}", level, name), mib)
        .value_or("");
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
            rewriters.push_back([](std::string_view line) { return encode(decode<T>(line)); });
        };
        (one(Types{}), ...);
    }

    Samples() {
        add<AccessRequest, CutoverRequest, CutoverStatus, Heartbeat, HeartbeatReply, HostHealth,
            HostReport, InventoryRequest, Member, RepointRequest, Throttle, GuardEntry, GuardList,
            agent::level1::CutoverRecord, agent::SeenEpoch, agent::SeenLevel, BackupLine,
            BackupMark, BatchRecord, FleetRecord, MoveKey, MoveRecord, Notice, Retired, StoredAudit,
            StoredEntry, StoredLevel, trust::Authority, Claim, agent::CutoverRecord, HostRecord,
            MissedMove, QemuNote>();
    }

    std::string lines;
    std::set<std::string> enums;
    std::vector<std::string (*)(std::string_view)> rewriters;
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
    return make_backup(store, world.now());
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

TEST(GoldenFiles, OfLevel1AreWhatThisProgramWritesUntilTheFleetIsFinalized) {
    const auto released = golden(1, "formats.jsonl");
    const auto lines = lines_of(released);
    write_at(2);
    const Samples samples;
    const auto newest = lines_of(samples.lines);
    write_at(1);
    for (std::size_t index = 0; index < lines.size(); ++index) {
        EXPECT_EQ(samples.rewriters.at(index)(lines[index]), lines[index]);
        // A downgrade waits out the records about a cutover of level 2.
        const bool stays = mentions(std::string(newest.at(index)), "overlay_ms") ||
                           mentions(std::string(newest[index]), "terms");
        EXPECT_EQ(relevel(newest[index]), stays ? newest[index] : lines[index]);
    }
    auto move = decode<MoveRecord>(newest.at(21));
    move.state = MoveState::complete;
    auto expected = decode<MoveRecord>(lines.at(21));
    expected.state = MoveState::complete;
    EXPECT_EQ(encode(move), encode(expected));
    write_at(2);
}

TEST(ExtraFields, AreKeptAtLevel2AndThoseOfALaterReleaseArePassedOver) {
    write_at(2);
    const auto text = golden(2, "extra.jsonl");
    const auto lines = lines_of(text);
    EXPECT_EQ(encode(decode<MoveRecord>(lines.at(0))), lines[0]);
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
    write_at(1);
    EXPECT_FALSE(mentions(encode(move), "extra"));
    EXPECT_FALSE(mentions(relevel(lines[1]), "extra"));
    write_at(2);
}

TEST(GoldenFiles, ADamagedRecordIsRefusedInADowngrade) {
    write_at(1);
    EXPECT_EQ(problem_of([] { relevel(R"({"kind":"move","level":2})"); }).code, code::bad_record);
    write_at(2);
}

TEST(GoldenFiles, CoverEveryKindInTheSource) {
    std::size_t kinds = 0;
    for (const char* folder : {"/agents", "/coordinator", "/lib"}) {
        for (const auto& file : std::filesystem::recursive_directory_iterator(
                 POOLSHIFT_SOURCE + std::string(folder))) {
            if (file.path().extension() != ".cpp") continue;
            const auto text = read_file(file, mib).value();
            for (const auto line : lines_of(text))
                kinds += line.starts_with("POOLSHIFT_FORMAT(") ? 1U : 0U;
        }
    }
    write_at(supported_levels().newest);
    EXPECT_EQ(Samples().rewriters.size(), kinds);
}

TEST(GoldenFiles, OfEachSupportedLevelOpenWhole) {
    for (int level = supported_levels().oldest; level <= supported_levels().newest; ++level) {
        write_at(supported_levels().newest);
        const auto text = golden(level, "formats.jsonl");
        const auto lines = lines_of(text);
        ASSERT_FALSE(lines.empty());
        const Samples samples;
        for (std::size_t index = 0; index < lines.size(); ++index)
            samples.rewriters.at(index)(lines[index]);
        World world;
        FakeStore store(world);
        EXPECT_GT(restore_backup(store, golden(level, "backup.jsonl"), world.now()), 0U);
        const Journal journal(store, {"leader"});
        EXPECT_FALSE(journal.retired.index().newest().empty());
        EXPECT_FALSE(journal.batches.entries(journal.history.batches("", 1).at(0).id).empty());
    }
}

}  // namespace
}  // namespace poolshift::testing
