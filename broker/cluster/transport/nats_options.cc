#include "broker/cluster/transport/nats_options.h"

#include <fmt/format.h>

#include <boost/url/parse.hpp>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/net/certificate.h"

namespace belfry {
namespace {

std::optional<NatsServer> ReadServer(const std::string& text) {
  const auto url = boost::urls::parse_uri(text);
  if (!url || url->host().empty() || url->path().size() > 1 || url->has_query() ||
      url->has_fragment() || (url->has_port() && url->port_number() == 0)) {
    return std::nullopt;
  }
  const std::string scheme = absl::AsciiStrToLower(std::string(url->scheme()));
  if (scheme != "nats" && scheme != "tls") return std::nullopt;
  const uint16_t port = url->has_port() ? url->port_number() : 4222;
  return NatsServer{fmt::format("{}://{}:{}", scheme, url->host(), port),
                    url->host_address(),
                    port,
                    scheme == "tls",
                    url->user(),
                    url->password()};
}

}  // namespace

// The library's own reader fails on a file with CRLF.
absl::StatusOr<NatsCreds> NatsCreds::Read(const std::string& path) {
  const absl::StatusOr<std::string> text = ReadTextFile(path);
  if (!text.ok()) return text.status();
  NatsCreds creds;
  for (const absl::string_view word : absl::StrSplit(*text, absl::ByAnyChar(" \t\r\n"))) {
    if (absl::StartsWith(word, "eyJ")) creds.jwt = std::string(word);
    if (absl::StartsWith(word, "SU")) creds.seed = std::string(word);
  }
  if (!creds.jwt.empty() && !creds.seed.empty()) return creds;
  return absl::InvalidArgumentError(Quoted(path) + " does not have a user's JWT and seed");
}

NatsOptions NatsOptions::From(Settings& settings) {
  NatsOptions options{{},
                      settings.Text("NATS_CREDS_FILE"),
                      settings.Text("NATS_CA_FILE"),
                      settings.Text("NATS_CERT_FILE"),
                      settings.Text("NATS_KEY_FILE")};
  for (const char* name : {"NATS_CREDS_FILE", "NATS_CA_FILE", "NATS_CERT_FILE"}) {
    settings.Require("NATS_URL", name);
  }
  const bool tls =
      Certificate::From(settings, {"NATS_CERT_FILE", "NATS_KEY_FILE", "NATS_CA_FILE"}) != nullptr;
  if (!options.creds_file.empty()) {
    const absl::Status readable = NatsCreds::Read(options.creds_file).status();
    if (!readable.ok()) settings.Reject("NATS_CREDS_FILE", Std(readable.message()));
  }
  for (const std::string& text : settings.List("NATS_URL")) {
    std::optional<NatsServer> server = ReadServer(text);
    if (!server) {
      settings.Reject("NATS_URL",
                      "must be a list such as nats://user:password@host:4222, or tls://, with "
                      "reserved characters percent-encoded");
      break;
    }
    server->tls |= tls;
    options.servers.push_back(*std::move(server));
  }
  return options;
}

}  // namespace belfry
