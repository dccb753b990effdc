#include "coordinator/cli/openstack/checks/compare.hpp"
#include "coordinator/cli/openstack/checks/obstacles.hpp"
#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

using Codes = std::vector<std::string>;

struct CindersRecords : ::testing::Test {
    Codes codes() const {
        Codes found;
        for (const auto& finding :
             cli::openstack::compare({volume}, {{"here", {PoolSpec::parse("fast")}}}, seen))
            found.push_back(finding.code);
        return found;
    }

    cli::openstack::Volume volume{
        "1", "2", "in-use", "success", "type", "here", {{"server", "fast/volume-2"}}};
    Observations seen{
        {PoolSpec::parse("fast")}, true, {{ImageSpec::parse("fast/volume-2"), true, {"server"}}}};
};

TEST_F(CindersRecords, AgreeAfterAProperRetype) { EXPECT_EQ(codes(), Codes{}); }

TEST_F(CindersRecords, ShowAGuestThatWasLeftOnTheOldImage) {
    seen.images = {{ImageSpec::parse("fast/volume-2"), true},
                   {ImageSpec::parse("slow/volume-1"), false, {"server"}}};
    EXPECT_EQ(codes(), Codes{"cinder-guest-elsewhere"});
}

TEST_F(CindersRecords, ShowAStaleAttachmentAMissingImageAndAStranger) {
    volume.attachments[0].path = "slow/volume-1";
    seen.images[0].exists = false;
    seen.images[0].domains.emplace_back("stranger");
    EXPECT_EQ(codes(), (Codes{"cinder-image-missing", "cinder-attachment-stale",
                              "cinder-attachment-unknown"}));
}

TEST_F(CindersRecords, DoNotTakeUnknownForAbsent) {
    seen = {};
    EXPECT_EQ(codes(), Codes{});
    seen.every_host_answered = true;
    EXPECT_EQ(codes(), Codes{"cinder-attachment-unseen"});
    volume.host = "elsewhere";
    EXPECT_EQ(codes(), Codes{"cinder-unknown"});
}

TEST_F(CindersRecords, TellItsOwnVolumesFromItsUsers) {
    volume.name = "image-of-my-cat";
    EXPECT_FALSE(internal_volume(volume));
    volume.name = "image-81cf7a52-0c0b-4b0e-9d57-0d6c1c1f2a10";
    EXPECT_TRUE(internal_volume(volume));
    EXPECT_TRUE(cli::openstack::internal_volume({.temporary = true}));
}

TEST(CindersBackends, MayHaveATypeWhoseSpecsTheyMeet) {
    const cli::openstack::Backend backend{
        .capabilities = {{"name", "very fast"}, {"tier", "ssd"}, {"multiattach", "true"}}};
    const std::vector<std::pair<Details, bool>> cases{
        {{}, true},
        {{{"name", "very fast"}, {"multiattach", "<is> True"}, {"RESKEY:zones", "far"}}, true},
        {{{"tier", "<or> hdd <or> ssd"}, {"name", "<in> fast"}}, true},
        {{{"capabilities:tier", "hdd"}}, false},
        {{{"tier", "s!= ssd"}}, false},
        {{{"multiattach", "<is> False"}}, false},
        {{{"absent", "x"}}, false}};
    for (const auto& [specs, fits] : cases)
        EXPECT_EQ(may_have(backend, {.extra_specs = specs}), fits)
            << ::testing::PrintToString(specs);
}

TEST_F(CindersRecords, TellWhatAChangeOfTypeCannotDo) {
    const auto code_of = [&](const cli::openstack::CinderType& to, const std::string& zone) {
        return obstacle(volume, {}, to, zone).value_or(Problem{}).code;
    };
    EXPECT_EQ(code_of({}, ""), "");
    EXPECT_EQ(code_of({.encryption = "luks"}, ""), "key-changes");
    EXPECT_EQ(code_of({.multiattach = true}, ""), "unfit-volume");
    EXPECT_EQ(code_of({}, "far"), "unfit-volume");
    volume.attachments.clear();
    EXPECT_EQ(code_of({.multiattach = true, .has_zones = true}, "far"), "");
}

}  // namespace
}  // namespace poolshift::testing
