#include "broker/sockets/registry/registry.h"

#include <gmock/gmock.h>
#include <map>
#include <random>
#include <set>

namespace belfry {
namespace {

using SubscribeResult = Registry::SubscribeResult;
using Counts = std::map<uint64_t, uint32_t>;

constexpr Registry::Limits kLimits{.topics_per_connection = 3, .subscriptions = 12};

// The registry as it would be if speed did not matter.
struct Model {
  std::map<ConnectionId, std::string> users;
  std::set<std::pair<ConnectionId, std::string>> held;

  SubscribeResult Subscribe(ConnectionId id, const std::string& topic) {
    if (!users.contains(id)) return SubscribeResult::kClosed;
    if (held.contains({id, topic})) return SubscribeResult::kSubscribed;
    const size_t own = std::ranges::count(held, id, [](const auto& pair) { return pair.first; });
    if (own == kLimits.topics_per_connection) return SubscribeResult::kSocketLimit;
    if (held.size() == kLimits.subscriptions) return SubscribeResult::kBrokerLimit;
    held.emplace(id, topic);
    return SubscribeResult::kSubscribed;
  }

  void Close(ConnectionId id) {
    users.erase(id);
    std::erase_if(held, [&](const auto& pair) { return pair.first == id; });
  }
};

Counts ToCounts(const Registry::Audience& audience) {
  Counts counts;
  for (const auto [gateway, sockets] : audience.by_gateway)
    EXPECT_TRUE(counts.emplace(gateway, sockets).second);
  return counts;
}

void ExpectSame(const Registry& registry, const Model& model) {
  std::map<std::string, Counts> by_topic;
  std::map<std::string, Counts> by_user;
  std::map<uint64_t, std::vector<ConnectionId>> by_gateway;
  for (const auto& [id, topic] : model.held) ++by_topic[topic][id.gateway];
  for (const auto& [id, user] : model.users) {
    ++by_user[user][id.gateway];
    by_gateway[id.gateway].push_back(id);
  }
  ASSERT_EQ(registry.connections().size(), model.users.size());
  ASSERT_EQ(registry.subscriptions(), model.held.size());
  ASSERT_EQ(registry.topics().size(), by_topic.size());
  for (uint64_t i = 0; i < 6; ++i) {
    const std::string name = std::to_string(i);
    ASSERT_EQ(ToCounts(registry.Subscribers(name)), by_topic[name]);
    ASSERT_EQ(ToCounts(registry.SocketsOf(name)), by_user[name]);
    ASSERT_EQ(registry.ConnectionsOn(i), by_gateway[i]);
  }
}

TEST(Registry, AgreesWithATrivialModel) {
  std::set<SubscribeResult> outcomes;
  for (unsigned seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Registry registry(kLimits);
    Model model;
    for (int step = 0; step < 400; ++step) {
      const ConnectionId id{random() % 3, random() % 4};
      const std::string name = std::to_string(random() % 6);
      if (const auto roll = random() % 20; roll < 4) {
        v1::Principal who;
        who.set_user(name);
        ASSERT_EQ(registry.Open(id, who), model.users.emplace(id, name).second);
      } else if (roll < 5) {
        registry.Close(id);
        model.Close(id);
      } else if (roll < 16) {
        const SubscribeResult expected = model.Subscribe(id, name);
        ASSERT_EQ(registry.Subscribe(id, name, {}), expected);
        outcomes.insert(expected);
      } else {
        ASSERT_EQ(registry.Unsubscribe(id, name), model.held.erase({id, name}) == 1);
      }
      ASSERT_EQ(registry.Holds(id, name), model.held.contains({id, name}));
      ASSERT_NO_FATAL_FAILURE(ExpectSame(registry, model));
    }
  }
  EXPECT_EQ(outcomes.size(), 4) << "the histories must reach every outcome";
}

}  // namespace
}  // namespace belfry
