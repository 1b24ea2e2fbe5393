#include "base/text.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "base/json.hpp"
#include "base/json_writer.hpp"
#include "base/pci_address.hpp"
#include "base/safe_text.hpp"
#include "base/units.hpp"

namespace gpuward {

TEST(Text, NumbersAreWholeOrNothing) {
    EXPECT_EQ(parse_unsigned(std::string("42\n\0\0", 5)), 42U);
    EXPECT_EQ(parse_unsigned("18446744073709551615"), UINT64_MAX);
    EXPECT_EQ(parse_unsigned("0x1002", 16), 0x1002U);
    for (const char* wrong : {"", " ", "-1", "12x", "1 2", "18446744073709551616"})
        EXPECT_FALSE(parse_unsigned(wrong)) << wrong;
    for (const char* wrong : {"nan", "inf", "1e999", "1,5"}) EXPECT_FALSE(parse_decimal(wrong)) << wrong;
}

TEST(Text, AFigureWrapsWithItsUnit) {
    EXPECT_EQ(wrap("peak memory 207.3 GiB, 9 jobs", 0, 18), "peak memory\n207.3 GiB, 9 jobs");
    EXPECT_EQ(wrap("there are 207 jobs", 0, 14), "there are 207\njobs");
}

TEST(Text, SizesAndDurationsReadAsPeopleTypeThem) {
    EXPECT_EQ(parse_size("20G"), 20 * GiB);
    EXPECT_EQ(parse_size(" 1.5 gib "), 1536 * MiB);
    EXPECT_EQ(parse_size("512MB"), 512 * MiB);
    for (const char* wrong : {"", "G", "-1G", "5X", "99999999999T"}) EXPECT_FALSE(parse_size(wrong)) << wrong;
    EXPECT_EQ(parse_duration("1h30m"), Seconds(5400));
    EXPECT_EQ(parse_duration("1w 2 hours"), Seconds(7 * 86400 + 7200));
    EXPECT_EQ(parse_duration("250ms"), Seconds(0.25));
    for (const char* wrong : {"", "-1", "5x", "m", "1e99"}) EXPECT_FALSE(parse_duration(wrong)) << wrong;
    EXPECT_EQ(format_bytes(68702699520), "64.0 GiB");
    EXPECT_EQ(format_bytes(GiB - 1), "1.0 GiB");
    EXPECT_EQ(format_time(WallTime(std::chrono::milliseconds(1798167600123))), "2026-12-25T03:00:00.123Z");
}

TEST(Text, NumberListsGoBothWays) {
    EXPECT_EQ(parse_number_list("0-2,8\n"), (std::vector{0, 1, 2, 8}));
    EXPECT_EQ(format_number_list({8, 2, 0, 1, 1}), "0-2,8");
    for (const char* wrong : {"3-1", "1-", "0-999999999", "a"}) EXPECT_FALSE(parse_number_list(wrong)) << wrong;
}

TEST(Text, AddressesOfEveryToolNameOneDevice) {
    for (const char* form : {"0000:1e:00.0", "00000000:1E:00.0", "1e:00.0"}) {
        EXPECT_EQ(PciAddress::parse(form)->text(), "0000:1e:00.0");
    }
    for (const char* wrong : {"", "1e:00", "0000:1e:20.0", "0000:1e:00.8", "x:00.0"})
        EXPECT_FALSE(PciAddress::parse(wrong));
}

TEST(SafeText, NothingActsOnATerminal) {
    EXPECT_EQ(printable("a\x1b[2J\n\xff\xc2\x9b\xe2\x80\xae"), "a\\x1b[2J\\n\\xff\\u009b\\u202e");
    EXPECT_EQ(printable("训练"), "训练");
    EXPECT_EQ(fit_width("训练训练", 6), "训练~");
    EXPECT_EQ(shell_word("it's"), "'it'\\''s'");
}

TEST(SafeText, WidthsAreUnicodes) {
    EXPECT_EQ(display_width("✅"), 2U);
    EXPECT_EQ(display_width("ที่"), 1U); // one Thai consonant with a vowel mark and a tone mark
    EXPECT_EQ(display_width("e\u0301─█…"), 4U);
}

TEST(SafeText, EachByteOfAMalformedSequenceIsReplaced) {
    const std::string mark = "\uFFFD";
    EXPECT_EQ(valid_utf8("\xc0\xaf"), mark + mark);                       // overlong
    EXPECT_EQ(valid_utf8("\xed\xa0\x80"), mark + mark + mark);            // a surrogate
    EXPECT_EQ(valid_utf8("\xf4\x90\x80\x80"), mark + mark + mark + mark); // above U+10FFFF
    EXPECT_EQ(valid_utf8(std::string_view("é训", 4)), "é" + mark + mark); // cut short
}

TEST(SafeText, AnyBytesSurviveJson) {
    EXPECT_TRUE(rc::check([](const std::string& bytes) {
        const std::string written = JsonWriter().value(bytes).finish();
        RC_ASSERT(written.find('\n') == written.size() - 1);
        RC_ASSERT(parse_json(written)->text == valid_utf8(bytes));
    }));
}

TEST(Json, IsBoundedAndFindsItsOwnEnd) {
    EXPECT_TRUE(parse_json(std::string(64, '[') + std::string(64, ']')));
    EXPECT_EQ(parse_json(std::string(65, '[') + std::string(65, ']')).error().message, "JSON nested more than 64 deep");
    std::string_view rest;
    const auto document = parse_json(R"({"a": {"b": "}\""}, "n": 18446744073709551615} warning)", &rest);
    EXPECT_EQ((*document)["a"]["b"].text, "}\"");
    EXPECT_EQ((*document)["n"].whole_number(), UINT64_MAX);
    EXPECT_EQ(rest, " warning");
}

} // namespace gpuward
