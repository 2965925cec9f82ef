#pragma once

#include <gtest/gtest.h>

#include "base/worker.h"

namespace ptec {

inline std::string answer_to(WorkerProcess& worker, std::string_view text) {
  worker.channel().send(bytes_of(text));
  return std::string(worker.channel().receive().text());
}

// Of a worker that ends by itself, without a word.
template <class Job>
std::string ending_of(const Job& job) {
  WorkerProcess worker(job);
  EXPECT_THROW(worker.channel().receive(), Channel::Closed);
  EXPECT_THROW(worker.channel().send(bytes_of("a SIGPIPE would end the test")), Channel::Closed);
  return worker.stop();
}

}  // namespace ptec
