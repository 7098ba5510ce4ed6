#include "passes/rules.h"

namespace mir {

std::vector<Rule> standardRules(Evaluator evaluator) {
  std::vector<Rule> rules;
  for (const std::vector<Rule>& family :
       {constantRules(evaluator), mergingRules(), simplifyRules(), indexingRules(),
        activationRules(), normRules(), productRules(), fusionRules(), attentionRules(),
        attentionBatchRules(), unreadPositionRules(), projectionRules(), convolutionRules(),
        quantizationRules(), blockWeightRules(evaluator)}) {
    rules.insert(rules.end(), family.begin(), family.end());
  }
  return rules;
}

}  // namespace mir
