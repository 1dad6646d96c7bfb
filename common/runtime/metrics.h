#pragma once

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "common/base/clock.h"

namespace belfry {

using prometheus::Counter;
using prometheus::Gauge;
using prometheus::Histogram;

// A program's metrics, those of its process among them. They may be updated on any thread. A
// label's values must come from a fixed set, never from a client.
class Metrics {
 public:
  Metrics();

  Counter& AddCounter(const std::string& name, const std::string& help,
                      const prometheus::Labels& labels = {});
  Gauge& AddGauge(const std::string& name, const std::string& help,
                  const prometheus::Labels& labels = {});
  // In seconds, from 100 µs to 10 s.
  Histogram& AddLatency(const std::string& name, const std::string& help,
                        const prometheus::Labels& labels = {});
  // `read` is called at each scrape, on that thread. Add these before the first.
  void AddReading(const std::string& name, const std::string& help, std::function<double()> read,
                  const prometheus::Labels& labels = {});

  // In Prometheus's text format.
  std::string Scrape();

 private:
  prometheus::Registry registry_;
  std::vector<std::pair<Gauge*, std::function<double()>>> readings_;
};

// Two histograms of one name, for what has succeeded and what has failed.
class Outcomes {
 public:
  Outcomes(Metrics& metrics, const std::string& name, const std::string& help)
      : ok_(metrics.AddLatency(name, help, {{"outcome", "ok"}})),
        failed_(metrics.AddLatency(name, help, {{"outcome", "failed"}})) {}

  void Observe(bool ok, Time start) const {
    (ok ? ok_ : failed_).Observe(std::chrono::duration<double>(Clock::now() - start).count());
  }

 private:
  Histogram& ok_;
  Histogram& failed_;
};

}  // namespace belfry
