#include "broker/cluster/lease/removal_store.h"

#include "google/protobuf/util/json_util.h"

namespace belfry {

std::vector<v1::Removal> DecodeRemoval(const std::string& json) {
  namespace util = google::protobuf::util;
  v1::Removal removal;
  if (util::JsonStringToMessage(json, &removal).ok()) return {removal};
  util::JsonParseOptions lenient;
  lenient.ignore_unknown_fields = true;
  if (!util::JsonStringToMessage(json, &removal, lenient).ok()) removal.Clear();
  // Checking every permit covers any changed fact, but does not evict, cut off or close.
  if (removal.has_changed() || removal.kind_case() == v1::Removal::KIND_NOT_SET) {
    return {v1::Removal()};
  }
  return {removal, v1::Removal()};
}

}  // namespace belfry
