#include "passes/pipeline.h"

#include "graph_testing.h"
#include "ir/text.h"

namespace ptec {
namespace {

bool changes_nothing(Graph&) { return false; }

TEST(Pipeline, SortsPassesByWhatTheyDeclare) {
  Pipeline pipeline;
  pipeline.add(Stage::lower, {.name = "last", .after = {{"middle", "why"}}});
  pipeline.add(Stage::lower, {.name = "middle"});
  pipeline.add(Stage::lower, {.name = "first", .before = {{"middle", "why"}}});
  EXPECT_THAT(pipeline.names(Stage::lower), testing::ElementsAre("first", "middle", "last"));
}

TEST(Pipeline, ReportsACycle) {
  Pipeline pipeline;
  pipeline.add(Stage::lower, {.name = "a", .after = {{"b", "why"}}});
  pipeline.add(Stage::lower, {.name = "b", .after = {{"a", "why"}}});
  EXPECT_THROW(pipeline.check(), Bug);
}

TEST(Pipeline, ReportsAMisspelledDependency) {
  Pipeline pipeline;
  pipeline.check();
  pipeline.add(Stage::lower, {.name = "a", .after = {{"simplfy", "why"}}});
  EXPECT_THROW(pipeline.check(), Bug);
}

TEST(Pipeline, ReportsAnOrderThatTheStagesContradict) {
  Pipeline pipeline;
  pipeline.add(Stage::lower, {.name = "a", .after = {{"simplify", "why"}}});
  pipeline.check();
  pipeline.add(Stage::protect, {.name = "b", .after = {{"a", "why"}}});
  EXPECT_THROW(pipeline.check(), Bug);
}

TEST(Pipeline, TimesAndSkipsTheSimplifyingThatAnotherPassCausesToo) {
  std::string log;
  Pipeline pipeline({.skip = {"make-linear"}, .time = true, .log = [&](const std::string& line) { log += line; }});
  pipeline.add(Stage::lower, {.name = "idle", .run = changes_nothing, .leaves_unsimplified = true});
  pipeline.add(Stage::finish, {.name = "busy", .run = [](Graph&) { return true; }, .leaves_unsimplified = true});
  const Body graph = parse_graph("graph(%x: f32[2]): return %x");
  pipeline.run(Stage::lower, *graph);
  EXPECT_THAT(log, testing::Not(testing::HasSubstr("simplify")));
  pipeline.run(Stage::finish, *graph);
  EXPECT_THAT(log, testing::HasSubstr("simplify"));
  EXPECT_THAT(log, testing::Not(testing::HasSubstr("make-linear")));
}

}  // namespace
}  // namespace ptec
