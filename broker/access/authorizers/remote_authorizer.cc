#include "broker/access/authorizers/remote_authorizer.h"

#include <fmt/format.h>
#include <grpcpp/create_channel.h>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/url/grammar/ci_string.hpp>
#include <boost/url/parse.hpp>
#include <chrono>
#include <functional>
#include <utility>
#include <vector>

#include "belfry/v1/access.pb.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/net/http_client.h"
#include "common/rpc/grpc_client.h"
#include "common/runtime/thread_pool.h"

namespace belfry {
namespace {

namespace json = boost::json;

using Answers = absl::StatusOr<std::vector<Permission>>;

// Within the 5 s that a subscribe may take.
constexpr std::chrono::seconds kTimeout{4};

// What either transport got, as the bus must see it.
Answers Vet(Answers answers, size_t asked) {
  if (answers.ok() && answers->size() == asked) return answers;
  return absl::UnavailableError(
      answers.ok()
          ? fmt::format("the authorizer gave {} results for {} checks", answers->size(), asked)
          : "the authorizer failed: " + Quoted(Std(answers.status().message())));
}

class GrpcAuthorizer final : public Authorizer {
 public:
  GrpcAuthorizer(const boost::urls::url_view& url, const std::string& key, Loop& loop)
      : client_(loop, NewChannel(url), key) {}

  void Check(std::vector<Question> questions, Done done) override {
    v1::CheckBatchRequest request;
    for (Question& question : questions) {
      v1::CheckRequest& check = *request.add_checks();
      check.set_user(std::move(question.user));
      check.set_resource(std::move(question.resource));
    }
    client_.Call<v1::CheckBatchResponse>(
        "/belfry.v1.Authorizer/CheckBatch", request, kTimeout,
        [done = std::move(done), asked = questions.size()](const auto& response) {
          if (!response.ok()) return done(Vet(response.status(), asked));
          std::vector<Permission> permissions;
          for (const v1::CheckResponse& result : (*response)->results()) {
            permissions.push_back(Permission::Lasting(result.read(), result.write()));
          }
          done(Vet(std::move(permissions), asked));
        });
  }

  bool changes_are_seen() const override { return false; }

 private:
  static std::shared_ptr<grpc::Channel> NewChannel(const boost::urls::url_view& url) {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    // By default, an authorizer that has come back could go unnoticed for two minutes.
    arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
    arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 500);
    arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
    // The address may also vanish without a reset.
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 300'000);
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10'000);
    return grpc::CreateCustomChannel(std::string(url.encoded_host_and_port()),
                                     boost::urls::grammar::ci_is_equal(url.scheme(), "grpcs")
                                         ? grpc::SslCredentials({})
                                         : grpc::InsecureChannelCredentials(),
                                     arguments);
  }

  GrpcClient client_;
};

class HttpAuthorizer final : public Authorizer {
 public:
  HttpAuthorizer(const std::string& url, const std::string& key, Loop& loop)
      : loop_(loop),
        blank_{.url = url,
               .headers = {"Authorization: Bearer " + key, "Content-Type: application/json"},
               .timeout = kTimeout} {}

  void Check(std::vector<Question> questions, Done done) override {
    pool_.Post([this, questions = std::move(questions), done = std::move(done)](HttpClient& http) {
      json::array checks;
      for (const Question& question : questions) {
        checks.push_back(json::object{{"user", question.user}, {"resource", question.resource}});
      }
      HttpClient::Request request = blank_;
      request.body = json::serialize(json::object{{"checks", std::move(checks)}});
      const absl::StatusOr<std::string> body = http.Fetch(request);
      loop_.Post(std::bind_front(
          done, Vet(body.ok() ? Parse(*body) : Answers(body.status()), questions.size())));
    });
  }

  bool changes_are_seen() const override { return false; }

 private:
  static Answers Parse(const std::string& body) {
    // Protobuf's JSON leaves false out.
    const auto flag = [](const json::value& result, std::string_view name) {
      const json::value* value = result.as_object().if_contains(name);
      return value != nullptr && value->as_bool();
    };
    try {
      const json::value parsed = json::parse(body);
      std::vector<Permission> permissions;
      for (const json::value& result : parsed.at("results").as_array()) {
        permissions.push_back(Permission::Lasting(flag(result, "read"), flag(result, "write")));
      }
      return permissions;
    } catch (const std::exception&) {
      return absl::UnavailableError("the answer is not {results: [{read: bool, write: bool}]}");
    }
  }

  Loop& loop_;
  const HttpClient::Request blank_;
  ThreadPool<HttpClient> pool_{kMaxCalls};
};

bool IsGrpc(const boost::urls::url_view& url) {
  using boost::urls::grammar::ci_is_equal;
  return ci_is_equal(url.scheme(), "grpc") || ci_is_equal(url.scheme(), "grpcs");
}

}  // namespace

absl::Status CheckAuthorizerUrl(const std::string& url) {
  const auto parsed = boost::urls::parse_uri(url);
  if (IsHttpUrl(url) ||
      (parsed && IsGrpc(*parsed) && parsed->has_port() && parsed->segments().empty())) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      "must be grpc://host:port, grpcs://host:port, or an http:// or https:// URL");
}

std::unique_ptr<Authorizer> NewRemoteAuthorizer(const std::string& url, const std::string& key,
                                                Loop& loop) {
  const boost::urls::url_view parsed(url);
  if (IsGrpc(parsed)) return std::make_unique<GrpcAuthorizer>(parsed, key, loop);
  return std::make_unique<HttpAuthorizer>(url, key, loop);
}

}  // namespace belfry
