#include "counters.h"

#include <algorithm>

// No counter holds more, so a wave stalls until older accesses have ended.
constexpr size_t MAX_COUNT = 64;

void Counters::start(Counter counter, const Operand &destination, bool is_ordered,
                     std::function<void()> finish) {
  if (queues[counter].size() >= 2 * MAX_COUNT) wait(counter, MAX_COUNT);
  auto [first, end] = slots(destination);
  for (int slot = first; slot < end; slot++) busy[slot]++;
  queues[counter].push_back({{first, end}, is_ordered, std::move(finish)});
}

void Counters::wait(Counter counter, size_t left) {
  std::deque<Access> &queue = queues[counter];
  size_t ordered = std::ranges::count(queue, true, &Access::is_ordered);
  for (auto access = queue.begin(); access != queue.end();) {
    if (left && (!access->is_ordered || ordered <= left)) {
      ++access;
      continue;
    }
    ordered -= access->is_ordered;
    for (int slot = access->slots.first; slot < access->slots.second; slot++) busy[slot]--;
    if (access->finish) access->finish();
    access = queue.erase(access);
  }
}

void Counters::clear() {
  for (int counter = 0; counter < COUNTERS; counter++) wait(Counter(counter), 0);
}

void Counters::report(int slot, const char *use) {
  int number = slot / 2 - SCALAR_REGISTERS;
  std::string name = number < 0              ? "s" + std::to_string(slot / 2)
                     : number < ACCUMULATORS ? "v" + std::to_string(number)
                                             : "a" + std::to_string(number - ACCUMULATORS);
  throw Fault{name + " is " + use + " before the wait for its load"};
}
