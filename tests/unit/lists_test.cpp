#include "coordinator/cli/input/lists.hpp"

#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

using Texts = std::vector<std::string>;

Texts read(std::string_view bytes, const std::optional<PoolSpec>& usual = {}) {
    Texts texts;
    for (const auto& listed : cli::parse_list(bytes, usual).images) texts.push_back(listed.text);
    return texts;
}

std::string as_utf16(std::string_view text) {
    std::string bytes = "\xff\xfe";
    for (const char letter : text) bytes += {letter, '\0'};
    return bytes;
}

TEST(Lists, ReadAlikeHoweverTheyWereSaved) {
    for (const std::string& text :
         Texts{"p/a\np/b c\n", "\xef\xbb\xbf p/a \r\n\r\n# a note\r\np/b c", "p/a\rp/b c\r",
               "\"p/a\",,\n\"p/b c\",,\n,,\n", "Image,Size\np/a,1\n\"p/b c\",\"1,5\"\n",
               "sep=;\r\nOwner; Pool ;Name\r\n\"x\r\n\"\"y\"\"\";p;a\r\n;p;b c\r\n",
               "Old volumes\nsize\timage\n1\tp/a\n2\tp/b c\n", as_utf16("p/a\r\np/b c\r\n"),
               as_utf16(R"(["p/a","p/b c"])"),
               R"( [{"image":"p/a"},{"image":"p/a","snapshot":"s"},{"image":"p/b c","size":1}])"}) {
        EXPECT_EQ(read(text), (Texts{"p/a", "p/b c"})) << text;
    }
    EXPECT_EQ(read(" \n"), Texts{});
    EXPECT_EQ(cli::parse_list("\r\n\r\nx").images.at(0).place, "line 3");
}

TEST(Lists, AreRefusedUnreadIfTheyHaveTooManyCells) {
    for (const char end : {'\n', ','}) {
        std::string text;
        for (int count = 0; count <= 500'000; ++count) text += {'a', end};
        EXPECT_TRUE(mentions(problem_of([&] { read(text); }).message, "500,000"));
    }
    const auto wide = "image" + std::string(100, ',') + "last\np/a";
    EXPECT_TRUE(mentions(problem_of([&] { read(wide); }).message, "100 columns"));
}

TEST(Lists, TakeThePoolThatTheyName) {
    const auto usual = PoolSpec::parse("volumes");
    EXPECT_EQ(read(R"([{"pool": "other", "image": "a"}, {"image": "b", "snapshot": null}])", usual),
              (Texts{"other/a", "b"}));
    EXPECT_EQ(read(R"([{"Pool_Name": "other", "namespace": "n", "image": "a"}])", usual),
              Texts{"other/n/a"});
    EXPECT_EQ(read("namespace,image\nn,a\n,b", usual), (Texts{"volumes/n/a", "b"}));
    EXPECT_EQ(read("pool,image\nother,a\nother,other/b", PoolSpec::parse("far::volumes")),
              (Texts{"far::other/a", "other/b"}));
    EXPECT_EQ(read("cluster,pool,image\nfar,p,a"), Texts{"far::p/a"});
}

TEST(Lists, TellACommentFromARow) {
    EXPECT_EQ(read("ticket,image\n#4711,a\n# a remark\n#later\n\"# 5\",b"), (Texts{"a", "b"}));
    EXPECT_EQ(read("# moved,\"later\na\n# said,\"ok\nb"), (Texts{"a", "b"}));
    EXPECT_EQ(read("#,image\n1,a\n2,b"), (Texts{"a", "b"}));
    EXPECT_EQ(read("image,size\n#a,1\nb,2"), Texts{"b"});
    EXPECT_EQ(read("\"#a\"\n #b"), Texts{"#a"});
    EXPECT_TRUE(mentions(cli::parse_list("name\na", PoolSpec::parse("p")).doubt, "line 1"));
}

TEST(Lists, NameWhatIsWrongWithThem) {
    const std::vector<std::pair<std::string, const char*>> mistakes{
        {"p/a\np/b,p/c", "several cells in line 2"},
        {"image,size\n,1", "no image in line 2"},
        {"\"p/a", "never closed"},
        {"ticket,image\n# done,a", "line 2 that could be a comment or a row"},
        {"pool,image\n#p,a", "line 2 that could be a comment or a row"},
        {"ticket,image\n#1,\"a\nb\"", "line 2 that could be a comment or a row"},
        {"owner,image\nDoe, J.,a", "more cells in line 2"},
        {"image,Image\na,b", "two columns"},
        {"pool,image\np,q/a", "two pools in line 2: q and p"},
        {"namespace,image\nn,a", "no pool in line 2"},
        {R"([{"image": "a", "image": "b"}])", "two of"},
        {R"([{"pool": 3, "image": "a"}])", "pool that is no string"},
        {"[1]", "item 1"},
        {"[\"a\"", "no JSON array"},
        {std::string(100'000, '['), "nested"},
        {std::string("PK\3\4\0", 5), "not text"},
        {"p/a\np/caf\xe9", "not UTF-8 or UTF-16 in line 2"},
        {"\xff\xfe\x01", "UTF-16"}};
    for (const auto& mistake : mistakes)
        EXPECT_TRUE(mentions(problem_of([&] { read(mistake.first); }).message, mistake.second));
}

}  // namespace
}  // namespace poolshift::testing
