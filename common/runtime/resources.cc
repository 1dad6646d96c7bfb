#include "common/runtime/resources.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>

namespace belfry {
namespace {

// A file of this process's own control group, in version 2.
std::ifstream CgroupFile(const std::string& name) {
  std::ifstream groups("/proc/self/cgroup");
  std::string line;
  while (std::getline(groups, line) && !line.starts_with("0::")) {
  }
  return std::ifstream("/sys/fs/cgroup" + line.erase(0, 3) + "/" + name);
}

}  // namespace

uint64_t UsableCpus() {
  cpu_set_t mask;
  uint64_t cpus = sched_getaffinity(0, sizeof(mask), &mask) == 0 ? CPU_COUNT(&mask) : 1;
  uint64_t quota = 0;
  uint64_t period = 0;
  if (CgroupFile("cpu.max") >> quota >> period && quota > 0 && period > 0) {
    cpus = std::min(cpus, (quota + period - 1) / period);
  }
  return cpus;
}

uint64_t UsableMemoryBytes() {
  const uint64_t physical = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  uint64_t limit = 0;
  return CgroupFile("memory.max") >> limit ? std::min(limit, physical) : physical;
}

uint64_t UsableFiles() { return sysconf(_SC_OPEN_MAX); }

uint64_t ResidentBytes() {
  uint64_t mapped = 0;
  uint64_t pages = 0;
  std::ifstream("/proc/self/statm") >> mapped >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

uint64_t SocketBufferBytes() {
  uint64_t bytes = 0;
  // Without a limit, the group may be a whole login session's.
  if (!(CgroupFile("memory.max") >> bytes)) return 0;
  std::ifstream counts = CgroupFile("memory.stat");
  for (std::string name; counts >> name >> bytes;) {
    if (name == "sock") return bytes;
  }
  return 0;
}

uint64_t OpenFiles() {
  std::error_code error;
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd", error), {});
}

void RaiseFileLimit() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

}  // namespace belfry
