#include "common/net/http_client.h"

#include <curl/curl.h>
#include <fmt/format.h>
#include <array>
#include <boost/url/parse.hpp>
#include <cstdlib>
#include <utility>

namespace belfry {
namespace {

constexpr size_t kMaxBodyBytes = size_t{1} << 20;

size_t Collect(const char* bytes, size_t, size_t count, std::string* body) {
  body->append(bytes, count);
  return body->size() <= kMaxBodyBytes ? count : 0;
}

int ShouldAbort(const std::stop_token* stop, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  return stop->stop_requested() ? 1 : 0;
}

}  // namespace

bool IsHttpUrl(std::string_view text) {
  using boost::urls::scheme;
  const auto url = boost::urls::parse_uri(text);
  return url && !url->encoded_host().empty() &&
         (url->scheme_id() == scheme::http || url->scheme_id() == scheme::https);
}

bool IsHttpsUrl(std::string_view text) {
  return IsHttpUrl(text) && boost::urls::url_view(text).scheme_id() == boost::urls::scheme::https;
}

HttpClient::HttpClient(std::stop_token stop)
    : stop_(std::move(stop)), curl_(curl_easy_init(), curl_easy_cleanup) {}

absl::StatusOr<HttpClient::Response> HttpClient::Send(const Request& request) {
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(curl_slist_append(nullptr, "Expect:"),
                                                             curl_slist_free_all);
  for (const std::string& header : request.headers) {
    curl_slist_append(headers.get(), header.c_str());
  }
  std::string body;
  std::array<char, CURL_ERROR_SIZE> error{};
  const auto set = [this](CURLoption option, auto value) {
    curl_easy_setopt(curl_.get(), option, value);
  };
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_USERAGENT, "belfry");
  set(CURLOPT_HTTPHEADER, headers.get());
  if (!request.body.empty()) {
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
    set(CURLOPT_POSTFIELDS, request.body.data());
  }
  if (!request.obey_proxy_variables) set(CURLOPT_PROXY, "");
  // OpenSSL's own variable for other authorities than the system's, which libcurl does not read.
  static const char* const authorities = secure_getenv("SSL_CERT_FILE");
  if (authorities != nullptr && *authorities != '\0') set(CURLOPT_CAINFO, authorities);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_TIMEOUT_MS, request.timeout / std::chrono::milliseconds(1));
  set(CURLOPT_ERRORBUFFER, error.data());
  set(CURLOPT_WRITEFUNCTION, Collect);
  set(CURLOPT_WRITEDATA, &body);
  set(CURLOPT_NOPROGRESS, 0L);
  set(CURLOPT_XFERINFOFUNCTION, ShouldAbort);
  set(CURLOPT_XFERINFODATA, &stop_);

  const CURLcode code = curl_easy_perform(curl_.get());
  long status = 0;
  curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &status);
  curl_easy_reset(curl_.get());  // Forgets the pointers above, and keeps the connection.
  if (body.size() > kMaxBodyBytes) return absl::UnavailableError("the answer exceeds 1 MiB");
  if (code != CURLE_OK) {
    return absl::UnavailableError(error[0] == '\0' ? curl_easy_strerror(code) : error.data());
  }
  return Response{static_cast<int>(status), std::move(body)};
}

absl::StatusOr<std::string> HttpClient::Fetch(const Request& request) {
  absl::StatusOr<Response> response = Send(request);
  if (!response.ok()) return response.status();
  if (response->status != 200) {
    return absl::UnavailableError(fmt::format("the status is {}", response->status));
  }
  return std::move(response->body);
}

}  // namespace belfry
