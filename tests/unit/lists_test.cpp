#include "coordinator/cli/lists.hpp"

#include "tests/unit/expect.hpp"

namespace poolshift::testing {
namespace {

using Texts = std::vector<std::string>;

Texts read(std::string_view bytes) {
    Texts texts;
    for (const auto& listed : cli::parse_list(bytes)) texts.push_back(listed.text);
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
    EXPECT_EQ(cli::parse_list("\r\n\r\nx").at(0).place, "line 3");
}

TEST(Lists, NameWhatIsWrongWithThem) {
    const std::vector<std::pair<std::string, const char*>> mistakes{
        {"p/a\np/b,p/c", "several cells in line 2"},
        {"image,size\n,1", "no image in line 2"},
        {"\"p/a", "never closed"},
        {"[1]", "item 1"},
        {"[\"a\"", "no JSON array"},
        {std::string(100'000, '['), "nested"},
        {std::string("PK\3\4\0", 5), "not text"},
        {"\xff\xfe\x01", "UTF-16"}};
    for (const auto& mistake : mistakes)
        EXPECT_TRUE(mentions(problem_of([&] { read(mistake.first); }).message, mistake.second));
}

}  // namespace
}  // namespace poolshift::testing
