#include "common/protocol/topic_scope.h"

#include <gtest/gtest.h>

namespace belfry {
namespace {

TEST(TopicScopeTest, APrefixCoversWholeSegmentsOnly) {
  const TopicScope scope({"chat:acme/", "dash:", "user:ada:", "doc:a//"});
  for (const char* topic :
       {"chat:acme", "chat:acme/", "chat:acme/a/b", "dash:x", "user:ada:authz", "doc:a/"}) {
    EXPECT_TRUE(scope.Covers(topic)) << topic;
  }
  for (const char* topic :
       {"chat:acme2", "chat:acme:a", "chat:", "dashboard:x", "user:ada", "doc:a/b"}) {
    EXPECT_FALSE(scope.Covers(topic)) << topic;
  }
  EXPECT_TRUE(TopicScope().Covers("any:thing"));
}

TEST(TopicScopeTest, AUuidInAPrefixCoversItsCanonicalTopics) {
  const TopicScope scope(
      {"chat:AAAAAAAA-0000-4000-8000-000000000000/", "user:BBBBBBBB-0000-4000-8000-000000000000:"});
  EXPECT_TRUE(scope.Covers("chat:aaaaaaaa-0000-4000-8000-000000000000"));
  EXPECT_TRUE(scope.Covers("chat:aaaaaaaa-0000-4000-8000-000000000000/a"));
  EXPECT_TRUE(scope.Covers("user:bbbbbbbb-0000-4000-8000-000000000000:notifications"));
}

}  // namespace
}  // namespace belfry
