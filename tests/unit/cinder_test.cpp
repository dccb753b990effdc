#include "coordinator/cli/openstack/compare.hpp"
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

    cli::openstack::Volume volume{"1",    "2",    "in-use", "success",
                                  "type", "here", false,    {{"server", "fast/volume-2"}}};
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

}  // namespace
}  // namespace poolshift::testing
