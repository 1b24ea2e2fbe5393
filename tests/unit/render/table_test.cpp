#include "render/table.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>

#include "base/safe_text.hpp"
#include "base/text.hpp"
#include "render/csv.hpp"

namespace gpuward::render {
namespace {

TEST(Table, ShrinksAndDropsOnlyAsFarAsItMust) {
    Table table({{"N", true}, {"NAME", false, 4}, {"NOTE", false, 0, 1}, {}});
    table.add_row({"10", "abcdefgh", "note"});
    table.add_row({"2", Cell::running_on("runs over the rest")});
    const std::pair<std::size_t, std::string_view> cases[] = {
        {80, " N  NAME      NOTE\n10  abcdefgh  note\n 2  runs over the rest\n"},
        {15, " N  NAME   NOTE\n10  abcd~  note\n 2  runs over ~\n"},
        {13, " N  NAME\n10  abcdefgh\n 2  runs ove~\n"},
    };
    for (const auto& [width, text] : cases) EXPECT_EQ(table.text({.width = width}), text);
}

TEST(Table, AlignsWideCharactersAndPaintsOnlyTheText) {
    Table table({{"A"}, {"B"}});
    table.add_row({"模型", Cell("x", Tone::bad)});
    table.add_row({"a", "y"});
    EXPECT_EQ(table.text({.color = true}, false), "模型  \x1b[31mx\x1b[0m\na     y\n");
}

TEST(Table, KeepsAnyBytesOnOneLineThatFits) {
    EXPECT_TRUE(rc::check([](const std::string& first, const std::string& second, bool unicode) {
        const Display display{.width = *rc::gen::inRange<std::size_t>(10, 60), .unicode = unicode};
        Table table({{"A", false, 4}, {"B", true, 4}});
        table.add_row({first, second});
        const std::string text = table.text(display);
        RC_ASSERT(std::ranges::count(text, '\n') == 2);
        RC_ASSERT(!contains(text, "\x1b"));
        for (const std::string_view line : split_lines(text)) RC_ASSERT(display_width(line) <= display.width);
    }));
}

TEST(Csv, QuotesTextAndDisarmsFormulasButNotNumbers) {
    const std::pair<Value, std::string_view> cases[] = {
        {std::string("plain"), "plain"}, {std::string("a,\"b\""), "\"a,\"\"b\"\"\""}, {std::string("=1+1"), "'=1+1"},
        {std::string(" -2"), "' -2"},    {std::string("a;=1"), "\"a;=1\""},           {std::int64_t{-1}, "-1"},
        {Missing::denied, ""},
    };
    for (const auto& [value, cell] : cases)
        EXPECT_EQ(csv_line(std::vector<Value>{value, std::int64_t{7}}), std::string(cell) + ",7\n");
}

} // namespace
} // namespace gpuward::render
