#include "poolshift/model/codec.hpp"
#include "poolshift/model/messages.hpp"
#include "poolshift/support/log.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"
#include "poolshift/support/url.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

TEST(ImageSpecs, ReadEachFormAndWriteItBack) {
    for (const char* text : {"pool/image", "pool/space/image", "far::pool/image", "pool/a::b",
                             "ceph::a::b/image", "pool/é <&>"}) {
        EXPECT_EQ(to_string(ImageSpec::parse(text)), text);
    }
    EXPECT_EQ(ImageSpec::parse(" far::pool/space/image\r\n"),
              (ImageSpec{{"far", "pool", "space"}, "image"}));
}

TEST(ImageSpecs, RefuseWhatCouldMeanAnotherImage) {
    for (const char* text : {"", "image", "pool/", "/image", "a/b/c/d", "pool/image@snap",
                             "pool//image", "pool/a\nb", "pool/\xff", "pool/ a", "::a/b"}) {
        EXPECT_EQ(problem_of([&] { ImageSpec::parse(text); }).code, code::bad_request) << text;
    }
}

TEST(MoveNames, AreRecognisedAndNothingElseIs) {
    const MoveNames names("1a2b");
    for (const auto& name : {names.staging(), names.retired("poolshift-ff-x"), names.overlay(12),
                             MoveNames::spent(names.overlay(12)), names.fallback_snapshot(),
                             names.fenced(), std::string("poolshift-1a2b-mirror-2")}) {
        EXPECT_EQ(MoveNames::move_of(name), "1a2b") << name;
    }
    for (const char* name : {"volume", "poolshift-", "poolshift-data", "poolshift-1a2b-backup",
                             "my-poolshift-1a2b-staging"}) {
        EXPECT_FALSE(MoveNames::move_of(name)) << name;
    }
}

TEST(Fingerprints, SeeEverySettingButNotTheMovesOwnSnapshots) {
    const MoveNames names("1a2b");
    const ImageInfo image{.size = gib, .snapshots = {{1, "one", gib}}};
    const auto same_after = [&](auto change) {
        auto changed = image;
        change(changed);
        return fingerprint(changed, names) == fingerprint(image, names);
    };
    EXPECT_TRUE(same_after(
        [&](ImageInfo& one) { one.snapshots.push_back({2, names.fallback_snapshot()}); }));
    EXPECT_FALSE(same_after([](ImageInfo& one) { ++one.size; }));
    EXPECT_FALSE(same_after([](ImageInfo& one) { one.snapshots[0].is_protected = true; }));
    EXPECT_FALSE(same_after([](ImageInfo& one) { one.settings.meta["key"] = ""; }));
    EXPECT_FALSE(same_after([](ImageInfo& one) { one.valid_fast_diff = true; }));
}

TEST(Quantities, TakeUnitsAndRefuseTheAmbiguous) {
    EXPECT_EQ(parse_duration(" 1.5s "), Millis(1500));
    EXPECT_EQ(parse_duration("7 d"), std::chrono::days(7));
    EXPECT_EQ(parse_duration("1m"), parse_duration("1 MIN"));
    EXPECT_TRUE(mentions(problem_of([] { parse_duration("1M"); }).message, "minutes or months"));
    EXPECT_TRUE(mentions(problem_of([] { parse_size("100Mb/s"); }).message, "bits or bytes"));
    EXPECT_EQ(parse_size("100mb"), parse_size("100MB"));
    EXPECT_EQ(parse_size("100MiB/s"), 100 * mib);
    EXPECT_EQ(parse_size("64k"), 64 * kib);
    for (const char* text :
         {"", "5", "-1s", "1,5s", "nans", "infs", "1e99s", "9999999999999999999d"}) {
        EXPECT_EQ(problem_of([&] { parse_duration(text); }).code, code::bad_request) << text;
    }
}

TEST(UsersText, StaysTextOnATerminalInAShellAndInAUrl) {
    EXPECT_EQ(printable("é\x1b[2J\n\xc2\x9b\xed\xa0\x80\xe2"),
              R"(é\x1b[2J\x0a\xc2\x9b\xed\xa0\x80\xe2)");
    EXPECT_EQ(shell_word("it's $(x)"), R"('it'\''s $(x)')");
    EXPECT_EQ(percent_decode(percent_encode("../a b?%")), "../a b?%");
    EXPECT_EQ(problem_of([] { percent_decode("%4"); }).code, code::bad_request);
}

TEST(Urls, AreHttpsWithAPlainHostAndAPort) {
    EXPECT_EQ(to_string(Url::parse("https://host.example:7470/")), "https://host.example:7470");
    EXPECT_EQ(Url::parse("https://[::1]:1").host, "::1");
    EXPECT_EQ(Url::parse("https://10.0.0.5.example:1").host, "10.0.0.5.example");
    for (const char* text :
         {"http://127.0.0.1:1", "https://a;b:1", "https://-o:1", "https://127.0.0.1",
          "https://127.0.0.1:65536", "https://127.0.0.1:74700", "https://a:1/v1", "https://me@a:1",
          "127.0.0.1:1"}) {
        EXPECT_EQ(problem_of([&] { Url::parse(text); }).code, code::bad_request) << text;
    }
}

TEST(Logs, TellAJobFromAPartWhateverTheirNames) {
    static std::vector<bool> about_jobs;
    const auto usual = log::set_sink([](log::Level /*level*/, const log::Entry& entry) {
        about_jobs.push_back(entry.about_job);
    });
    log::warning("cafe", "a host's name can be hexadecimal");
    log::warning(log::job("other"), "and a job's need not be");
    log::set_sink(usual);
    EXPECT_EQ(about_jobs, (std::vector{false, true}));
}

TEST(Times, AreWrittenInUtcAndReadBack) {
    const Time time{Millis(1'709'251'199'123)};
    EXPECT_EQ(to_string(time), "2024-02-29T23:59:59.123Z");
    EXPECT_EQ(parse_time(to_string(time)), time);
    EXPECT_EQ(problem_of([] { parse_time("2023-02-29T23:59:59.123Z"); }).code, code::bad_record);
}

TEST(Records, CarryTheirLevelAndAreReadExactly) {
    write_at(3);
    const auto member = Member::self({"name", Role::agent}, "url", "");
    const auto text = encode(member);
    EXPECT_EQ(decode<Member>(text), member);
    const auto problem_with = [&](const std::string& from, const std::string& to) {
        return problem_of(
            [&] { decode<Member>(std::string(text).replace(text.find(from), from.size(), to)); });
    };
    EXPECT_EQ(problem_with(R"("level":3)", R"("level":4)").code, code::unsupported_level);
    EXPECT_TRUE(mentions(problem_with(R"("level":3,)", "").message, "'level' is missing"));
    EXPECT_TRUE(mentions(problem_with(R"("url":"url",)", "").message, "'url' is missing"));
    EXPECT_TRUE(mentions(problem_with("agent", "spy").message, "unknown value 'spy'"));
    EXPECT_TRUE(mentions(problem_with(R"("max_level":3)", R"("max_level":4294967297)").message,
                         "in range"));
}

const ClusterMap two_clusters{{"ceph", {{"10.0.0.1", "6789"}, {"fd00::1", "6789"}}},
                              {"far", {{"10.0.0.1", "6790"}, {"10.0.0.2", "6789"}}}};

TEST(Clusters, AreToldByTheirMonitorsOrNotAtAll) {
    EXPECT_EQ(cluster_of({{"10.0.0.1", "6790"}}, two_clusters), "far");
    EXPECT_EQ(cluster_of({{"fd00:0::1"}}, two_clusters), "ceph");
    EXPECT_FALSE(cluster_of({{"10.0.0.1"}}, two_clusters));
    EXPECT_FALSE(cluster_of({}, two_clusters));
    const ClusterMap one{*two_clusters.begin()};
    EXPECT_EQ(cluster_of({{"monitor.example"}}, one), "ceph");
    EXPECT_FALSE(cluster_of({{"10.9.9.9"}}, one));
}

TEST(GuardFiles, ForbidOnlyTheirOwnImagesEvenWhenDamaged) {
    const auto old = ImageSpec::parse("pool/a \"b\"");
    const auto file = format_guard_file(
        {two_clusters, {{old, GuardReason::moved, ImageSpec::parse("far::pool/new"), "1"}}});
    EXPECT_TRUE(find_in_guard_file(file, {old.path(), {{"fd00::1"}}}));
    EXPECT_FALSE(find_in_guard_file(file, {old.path(), {{"10.0.0.2"}}}));
    EXPECT_FALSE(find_in_guard_file(file, {"pool/new"}));
    EXPECT_FALSE(find_in_guard_file(file, {old.path().substr(1)}));
    EXPECT_TRUE(find_in_guard_file("\xff damage" + file, {old.path()}));
    for (std::size_t length = 0; length < file.size(); ++length) {
        EXPECT_FALSE(find_in_guard_file(file.substr(0, length), {"pool/new"}));
    }
}

}  // namespace
}  // namespace poolshift::testing
