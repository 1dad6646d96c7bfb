// The broker's own readers of requests, checked against Protobuf's.

#include <gmock/gmock.h>
#include <array>
#include <random>

#include "belfry/v1/inbox.pb.h"
#include "broker/server/requests/data_json.h"
#include "broker/server/requests/json_request.h"
#include "common/base/json.h"
#include "common/rpc/message_json.h"
#include "google/protobuf/descriptor.pb.h"
#include "google/protobuf/util/json_util.h"

namespace belfry {
namespace {

namespace pb = google::protobuf;

using testing::StartsWith;

constexpr size_t kNoLimit = 1 << 30;

class RandomData {
 public:
  void Fill(pb::Struct& object, int depth) {
    for (size_t left = Below(6); left > 0; --left) Fill((*object.mutable_fields())[Text()], depth);
  }

  size_t Below(size_t end) { return random_() % end; }

 private:
  std::string Text() {
    constexpr std::array kPieces{"a", "b", "\"", "\n", "é", "😀", ",", "{", "\\"};
    std::string text;
    for (size_t left = Below(4); left > 0; --left) text += kPieces.at(Below(kPieces.size()));
    return text;
  }

  void Fill(pb::Value& value, int depth) {
    constexpr std::array kNumbers{0.0, -0.0, -7.0, 0.1, 1e15 - 1, 1e15, 1e16, 1e-9, -1.7e308};
    switch (Below(depth == 0 ? 4 : 6)) {
      case 0:
        return value.set_null_value(pb::NULL_VALUE);
      case 1:
        return value.set_bool_value(Below(2) == 0);
      case 2:
        return value.set_number_value(kNumbers.at(Below(kNumbers.size())));
      case 3:
        return value.set_string_value(Text());
      case 4:
        return Fill(*value.mutable_struct_value(), depth - 1);
      default:
        pb::ListValue& list = *value.mutable_list_value();
        for (size_t left = Below(4); left > 0; --left) Fill(*list.add_values(), depth - 1);
    }
  }

  std::mt19937 random_{1};  // NOLINT(cert-*): every run has the same cases.
};

TEST(DataJsonTest, GivesTheTextOfTheStructUpToTheLastByteAllowed) {
  RandomData random;
  for (int i = 0; i < 2000; ++i) {
    pb::Struct data;
    random.Fill(data, 4);
    const std::string expected = *ToJson(data, Unset::kNull);
    std::string text;  // Indented, and in no order.
    pb::util::JsonPrintOptions options;
    options.add_whitespace = true;
    ASSERT_TRUE(pb::util::MessageToJsonString(data, &text, options).ok());
    const std::string encoded = data.SerializeAsString();
    ASSERT_EQ(DataFromStruct(encoded, expected.size()).value_or("refused"), expected);
    ASSERT_EQ(DataFromJson(text, expected.size()).value_or("refused"), expected);
    ASSERT_FALSE(DataFromStruct(encoded, expected.size() - 1).ok());
    ASSERT_FALSE(DataFromJson(text, expected.size() - 1).ok());
  }
}

TEST(DataJsonTest, TheLastOfARepeatedKeyCounts) {
  EXPECT_EQ(*DataFromJson(R"({"b":1,"a":2,"b":3})", kNoLimit), R"({"a":2,"b":3})");
}

TEST(EncodedRequestTest, ADamagedRequestIsRefusedOrGivesJson) {
  RandomData random;
  int accepted = 0;
  for (int i = 0; i < 5000; ++i) {
    v1::PublishRequest request;
    request.add_topics("job:é");
    random.Fill(*request.mutable_data(), 3);
    std::string bytes = request.SerializeAsString();
    bytes[random.Below(bytes.size())] = static_cast<char>(random.Below(256));
    const auto encoded = EncodedRequest::Check(*v1::PublishRequest::descriptor(), bytes,
                                               EncodedRequest::DataFormat::kStruct);
    if (!encoded.ok() || !(*encoded)->DecodeItem(bytes, kNoLimit, request).ok()) continue;
    if (!EncodedRequest::HasData(bytes, *v1::PublishRequest::descriptor())) continue;
    ASSERT_TRUE(CheckJson(request.json()).ok()) << request.json();
    ++accepted;
  }
  EXPECT_GT(accepted, 500);
}

template <typename Request>
void ExpectAsProtobufReads(const std::string& json) {
  SCOPED_TRACE(json);
  Request expected;
  const bool valid = pb::util::JsonStringToMessage(json, &expected).ok();
  const auto encoded = RequestFromJson(*Request::descriptor(), json);
  ASSERT_EQ(encoded.ok(), valid) << encoded.status();
  if (!valid) return;
  Request actual;
  ASSERT_TRUE(actual.ParseFromString(std::string((*encoded)->bytes())));
  EXPECT_EQ(actual.DebugString(), expected.DebugString());
}

TEST(JsonRequestTest, AgreesWithProtobuf) {
  for (const char* json : {
           R"({"topics": ["a", "\u00e9"], "excludeConnection": "c", "report": true })",
           R"({"topics": "a", "report": "true", "id": null, "json": null, "binary": ""})",
           R"({"topics": [["a"], null, ["b"]]})",
           R"({"topics": [1]})",
           R"({"event": 1})",
           R"({"event": ["e"]})",
           R"({"report": 1})",
           R"({"binary": "/+8="})",
           R"({"binary": "_-8"})",
           R"({"binary": "*"})",
           R"({"json": "1", "binary": ""})",
           R"({"known": {"jobRunProgress": {"step": "18446744073709551615", "total": 1e3 }}})",
           R"({"known": {"job_run_progress": {"step": -1}}})",
           R"({"known": {"job_run_progress": {"step": 1.5}}})",
           R"({"known": {"job_run_ended": {"ended_at": "2030-01-01T01:00:00.25+01:00"}}})",
           R"({"known": {"job_run_ended": {"ended_at": "2030-01-01"}}})",
           R"({"known": {"file_created": {}, "file_moved": {}}})",
           R"({"known": {"nothing": {}}})",
           R"({"known": "x"})",
       }) {
    ExpectAsProtobufReads<v1::PublishRequest>(json);
  }
  for (const char* days : {"-3", "\"7\"", "2.0", "2147483648", "true", "\"\""}) {
    ExpectAsProtobufReads<v1::RunCleanupRequest>(std::string(R"({"retention_days":)") + days + "}");
  }
  // Types that a message added to the catalogue may have.
  ExpectAsProtobufReads<v1::SubscriptionResponse>(R"({"outcome": "OUTCOME_CLOSED" })");
  ExpectAsProtobufReads<v1::SubscriptionResponse>(R"({"outcome": "nothing"})");
  ExpectAsProtobufReads<pb::UninterpretedOption>(R"({"doubleValue": 0.5, "identifierValue": "x"})");
}

TEST(JsonRequestTest, AnErrorGivesThePathToItsField) {
  const auto error = [](const char* json) {
    return std::string(
        RequestFromJson(*v1::PublishBatchRequest::descriptor(), json).status().message());
  };
  EXPECT_THAT(error(R"({"publications": [{}, {"topics": ["a", 1]}]})"),
              StartsWith("publications[1].topics[1]: must be a string"));
  EXPECT_THAT(error(R"({"publications": [{"data": []}]})"), StartsWith("publications[0].data: "));
  EXPECT_THAT(error(R"({"topic": 1})"), StartsWith("topic: "));
}

}  // namespace
}  // namespace belfry
