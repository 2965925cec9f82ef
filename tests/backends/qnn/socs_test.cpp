#include "backends/qnn/socs.h"

#include "graph_testing.h"

namespace ptec::qnn {
namespace {

auto facts_of(const std::string& text) {
  const Soc soc = find_soc(text);
  return std::tuple(soc.id, soc.arch, soc.vtcm_mb, soc.fp16, soc.estimates);
}

TEST(QnnSocs, AreFoundByNameInAnyCase) {
  EXPECT_EQ(find_soc("sm8650").name, "SM8650");
  EXPECT_EQ(facts_of("SM8650"), std::tuple(57, 75, 8, true, false));
  EXPECT_EQ(facts_of("Sar2230p"), std::tuple(95, 81, 4, false, true));
}

TEST(QnnSocs, CanBeDescribed) {
  EXPECT_EQ(facts_of("id=120,arch=85,vtcm=12"), std::tuple(120, 85, 12, true, false));
  EXPECT_EQ(facts_of("vtcm=2,fp16=no,arch=68,id=35"), std::tuple(35, 68, 2, false, false));
  EXPECT_EQ(facts_of("id=52,arch=73,vtcm=4"), std::tuple(52, 73, 4, true, true));
}

TEST(QnnSocs, MistakesAreExplained) {
  for (const auto& [text, reason] : {std::pair{"SM1", "ptec socs"},
                                     {"", "unknown SoC"},
                                     {"id=87,arch=81", "needs id, arch and vtcm"},
                                     {"id=87,arch=81,vtcm=-1", "vtcm must be a number"},
                                     {"id=8x,arch=81,vtcm=8", "id must be a number"},
                                     {"id=87,id=88", "id is given twice"},
                                     {"id=87,arch=81,vtcm=8,fp16", "yes or no"},
                                     {"id=87,cores=2", "'cores' is not"},
                                     {"id=57,arch=81,vtcm=8", "SM8650, with arch 75"}})
    EXPECT_THAT(refusal_of([text = text] { find_soc(text); }), testing::HasSubstr(reason));
}

}  // namespace
}  // namespace ptec::qnn
