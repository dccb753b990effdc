#include "coordinator/records/window.hpp"

#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

std::string opening(std::string_view window, const std::string& now) {
    const auto opens = CutoverWindow::opens(window, parse_time(now + ":00.000Z"));
    return opens ? to_string(*opens).substr(0, now.size()) : "never";
}

TEST(AWindow, SaysWhenItNextOpens) {
    EXPECT_EQ(opening("", "2027-03-01T12:00"), "2027-03-01T12:00");
    EXPECT_EQ(opening("22:00-04:00", "2027-03-01T03:00"), "2027-03-01T03:00");
    EXPECT_EQ(opening("22:00-04:00", "2027-03-01T04:00"), "2027-03-01T22:00");
    EXPECT_EQ(opening("Sun 01:00-02:00 Pacific/Auckland", "2027-03-01T04:00"), "2027-03-06T12:00");
    EXPECT_EQ(opening("22:00-23:00 America/Los_Angeles", "2027-03-02T01:00"), "2027-03-02T06:00");
}

TEST(AWindow, FollowsAChangeOfTheClocks) {
    EXPECT_EQ(opening("Sun 04:00-05:00 Europe/Berlin", "2027-03-27T12:00"), "2027-03-28T02:00");
    EXPECT_EQ(opening("Sun 02:00-02:30 Europe/Berlin", "2027-03-27T12:00"), "2027-04-04T00:00");
    EXPECT_EQ(opening("Sun 02:00-02:30 Europe/Berlin", "2027-10-30T12:00"), "2027-10-31T00:00");
}

TEST(AWindow, BelongsToTheDateOnWhichItBegins) {
    EXPECT_EQ(opening("2027-06-01 22:00-04:00", "2027-03-01T12:00"), "2027-06-01T22:00");
    EXPECT_EQ(opening("2027-06-01 22:00-04:00", "2027-06-02T03:00"), "2027-06-02T03:00");
    EXPECT_EQ(opening("2027-06-01 22:00-04:00", "2027-06-02T04:00"), "never");
    EXPECT_EQ(opening("2027-06-01..2027-06-09 Sat 00:00-24:00", "2027-03-01T12:00"),
              "2027-06-05T00:00");
    EXPECT_EQ(opening("2027-06-01..2027-06-03 Sat 10:00-11:00", "2027-03-01T12:00"), "never");
}

TEST(AWindow, RefusesADateThatIsNoneOrCouldBeReadInTwoWays) {
    for (const auto* text :
         {"2027-02-30 10:00-11:00", "03/04/2027 10:00-11:00", "2027-06-02..2027-06-01 10:00-11:00",
          "2027-06-01", "2027/06/01 10:00-11:00", "2027-06-01.. 10:00-11:00",
          "01-06-2027 10:00-11:00"})
        EXPECT_EQ(problem_of([&] { CutoverWindow::parse(text); }).code, code::bad_request) << text;
}

}  // namespace
}  // namespace poolshift::testing
