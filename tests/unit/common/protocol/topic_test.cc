#include "common/protocol/topic.h"

#include <gmock/gmock.h>

namespace belfry {
namespace {

constexpr std::string_view kUpper = "0A1B2C3D-0000-4000-8000-ABCDEFABCDEF";
constexpr std::string_view kLower = "0a1b2c3d-0000-4000-8000-abcdefabcdef";

std::string Cat(std::string_view a, std::string_view b, std::string_view c = "") {
  return std::string(a).append(b).append(c);
}

TEST(Topic, EachKindNamesItsGate) {
  for (const auto& [text, gate] : std::vector<std::pair<std::string, Gate>>{
           {Cat("folder:", kLower), Gate::kResource},
           {Cat("file:", kLower), Gate::kResource},
           {Cat("drive:", kLower), Gate::kResource},
           {Cat("calendar:", kLower), Gate::kResource},
           {Cat("addressbook:", kLower), Gate::kResource},
           {"user:42:notifications", Gate::kIdentity},
           {"user:42:authz", Gate::kIdentity},
           {"job:clean_up-2", Gate::kAdmin},
           {"admin:connections", Gate::kAdmin},
           {"server:status", Gate::kSignedIn},
           {"connection:00000000000000ab-7", Gate::kNobody},
       }) {
    const auto topic = TopicRules().Parse(text);
    ASSERT_TRUE(topic.ok()) << text;
    EXPECT_EQ(topic->name, text);
    EXPECT_EQ(topic->gate(), gate) << text;
  }
}

TEST(Topic, UserIdMayHoldColons) {
  EXPECT_EQ(TopicRules().Parse("user:urn:x:y:notifications")->subject(), "urn:x:y");
  EXPECT_EQ(TopicRules().Parse("user:a:authz:notifications")->subject(), "a:authz");
}

TEST(Topic, OnlyUuidsLoseTheirCase) {
  EXPECT_EQ(TopicRules().Parse(Cat("folder:", kUpper))->name, Cat("folder:", kLower));
  EXPECT_EQ(CanonicalTopic(Cat("user:", kUpper, ":authz")), Cat("user:", kLower, ":authz"));
  EXPECT_EQ(CanonicalTopic("user:Ada:authz"), "user:Ada:authz");
}

TEST(Topic, NearMissesAreRefused) {
  for (const std::string& text :
       std::vector<std::string>{"",
                                ":",
                                "folder",
                                "folder:",
                                "folder:x",
                                Cat("Folder:", kLower),
                                Cat("folder:", kLower, " "),
                                Cat("folder:{", kLower, "}"),
                                "folder:0a1b2c3d000040008000abcdefabcdef",
                                "user:42",
                                "user::authz",
                                "user:42:",
                                "user:42:other",
                                "user:a\nb:authz",
                                "user:a\u0085b:authz",
                                Cat("user:", std::string(129, 'x'), ":authz"),
                                "job:",
                                "job:Upper",
                                "job:a:b",
                                "job:a b",
                                "server:other",
                                "server:status:",
                                "connection:1-1",
                                "connection:00000000000000AB-7"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(TopicRules().Parse(text).status())) << text;
  }
}

TEST(Topic, LengthLimitSparesAutomaticTopics) {
  const TopicRules rules(10);
  EXPECT_TRUE(rules.Parse("job:123456").ok());
  EXPECT_TRUE(absl::IsOutOfRange(rules.Parse("job:1234567").status()));
  EXPECT_TRUE(absl::IsOutOfRange(rules.Parse("no such thing").status()));
  EXPECT_TRUE(rules.Parse("user:42:notifications").ok());
}

}  // namespace
}  // namespace belfry
