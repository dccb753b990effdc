#include "poolshift/config/config.hpp"

#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

TEST(Configuration, SavedOnWindowsReadsLikeACleanOne) {
    const auto config = parse_config(
        "\xef\xbb\xbf\r\n  coordinators = [ \" https://127.0.0.1:1/ \" ]  "
        "\r\n\r\n[types.fast]\r\npool = \"ssd \"\r\n"
        "[coordinator]\r\ndeferment = \"2h\"\r\n",
        "file");
    EXPECT_EQ(config.coordinators, std::vector<std::string>{"https://127.0.0.1:1"});
    EXPECT_EQ(config.types.at("fast").pool.name, "ssd");
    const auto own = config.coordinator.value_or(CoordinatorConfig{});
    EXPECT_EQ(own.deferment, std::chrono::hours(2));
    EXPECT_EQ(own.url, "https://127.0.0.1:7470");
    EXPECT_FALSE(config.agent);
}

TEST(Configuration, RefusesAKeyOfEndlessDepth) {
    std::string key = "a";
    for (int dots = 0; dots < 400'000; ++dots) key += ".a";
    EXPECT_TRUE(mentions(problem_of([&] { parse_config(key + " = 1", "file"); }).message, "dots"));
    key.resize(2 * 4096 + 1);
    EXPECT_TRUE(mentions(problem_of([&] { parse_config(key + " = 1", "file"); }).message, "'a'"));
}

TEST(Configuration, NamesEachMistakeWithItsLine) {
    const std::vector<std::pair<const char*, const char*>> mistakes{
        {"\n[agent]\nlisen = 'x'", "line 3: unknown key 'lisen'"},
        {"[agent]\nlisten = 'host'", "line 2: listen: 'https://host' has no port"},
        {"coordinators = ['http://a:1']", "does not begin with https://"},
        {"[coordinator]\nwebhook = 'file:///secret'", "line 2: webhook: it must begin with"},
        {"[coordinator]\npatience = 5", "line 2: patience must be a string"},
        {"[coordinator]\nmax_moves = 0", "line 2: max_moves must be a whole number from 1"},
        {"coordinators = 'x'", "line 1: coordinators must be a list"},
        {"[types.a]\npool = 'p'\ncluster = 'far'", "line 1: there is no [clusters.far]"},
        {"[types.a]\npool = 'p'\nuser = 'u'", "user and secret_uuid go together"},
        {"[clusters.far]", "needs a conf"},
        {"\n\n[agent", "file, line 3"}};
    for (const auto& mistake : mistakes) {
        const auto problem = problem_of([&] { parse_config(mistake.first, "file"); });
        EXPECT_EQ(problem.code, code::bad_config);
        EXPECT_TRUE(mentions(problem.message, mistake.second));
    }
}

}  // namespace
}  // namespace poolshift::testing
