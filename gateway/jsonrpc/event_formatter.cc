#include "gateway/jsonrpc/event_formatter.h"

#include "common/base/json.h"

namespace belfry {

void AppendMember(std::string& json, const v1::Member& member) {
  json += R"({"user":)";
  AppendQuoted(json, member.user());
  json += R"(,"connection":)";
  AppendQuoted(json, member.connection());
  json += '}';
}

std::array<std::string_view, 3> EventFormatter::Format(const v1::Publication& publication,
                                                       std::string_view topic) {
  if (publication.binary()) {
    head_ = {static_cast<char>(publication.has_sender() ? kFromClientFlag : 0),
             static_cast<char>(topic.size())};
    return {head_, topic, publication.body()};
  }
  head_ = R"({"jsonrpc":"2.0","method":"rt.event","params":{"topic":)";
  AppendQuoted(head_, topic);
  head_ += R"(,"event":)";
  AppendQuoted(head_, publication.event());
  head_ += R"(,"data":)";
  tail_.clear();
  if (!publication.id().empty()) {
    tail_ += R"(,"id":)";
    AppendQuoted(tail_, publication.id());
  }
  if (publication.has_sender()) {
    tail_ += R"(,"from":)";
    AppendMember(tail_, publication.sender());
  }
  tail_ += "}}";
  return {head_, publication.body(), tail_};
}

}  // namespace belfry
