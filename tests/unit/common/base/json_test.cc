#include "common/base/json.h"

#include <gmock/gmock.h>

namespace belfry {
namespace {

std::string Nested(size_t depth) { return std::string(depth, '[') + std::string(depth, ']'); }

TEST(Json, AcceptsEveryValueAndAnyNumber) {
  for (const char* text : {"{}", " [1, 2] \r\n", "null", "0", "-0.0", "1e400", "\"\\u0000\"",
                           "123456789012345678901234567890", "\"\\ud83d\\ude00 é\""}) {
    EXPECT_TRUE(CheckJson(text).ok()) << text;
  }
}

TEST(Json, RefusesWhatCouldBreakAFrame) {
  for (const char* text : {"",
                           " ",
                           "{",
                           "{}}",
                           "{} {}",
                           R"(1},"topic":"other")",
                           "01",
                           "1.",
                           "+1",
                           "NaN",
                           "[1,]",
                           "{'a':1}",
                           "//\n1",
                           "\"\n\"",
                           "\"\\x\"",
                           "\"\xFF\"",
                           "\"\xC0\x80\"",
                           "\"\xED\xA0\x80\"",
                           "\"\xF4\x90\x80\x80\"",
                           "\"\xE2\x82\"",
                           "\xEF\xBB\xBF{}",
                           "tru"}) {
    EXPECT_FALSE(CheckJson(text).ok()) << text;
  }
  EXPECT_FALSE(CheckJson(std::string_view("1\0", 2)).ok());
}

TEST(Json, NestsSixtyFourDeep) {
  EXPECT_TRUE(CheckJson(Nested(64)).ok());
  EXPECT_EQ(CheckJson(Nested(65)).message(), "JSON nested more than 64 deep");
  EXPECT_FALSE(CheckJson(Nested(1'000'000)).ok());
}

TEST(Json, QuotingEscapesOnlyWhatItMust) {
  EXPECT_EQ(Quoted("é/x"), "\"é/x\"");
  EXPECT_EQ(Quoted("a\"b\\c\n\x01"), R"("a\"b\\c\n\u0001")");
}

}  // namespace
}  // namespace belfry
