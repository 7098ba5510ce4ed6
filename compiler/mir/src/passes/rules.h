#pragma once

#include <vector>

#include "mir/passes.h"

namespace mir {

// Each file of rules exports its table.
std::vector<Rule> constantRules(Evaluator evaluator);
std::vector<Rule> mergingRules();
std::vector<Rule> simplifyRules();
std::vector<Rule> indexingRules();
std::vector<Rule> activationRules();
std::vector<Rule> normRules();
std::vector<Rule> productRules();
std::vector<Rule> fusionRules();
std::vector<Rule> attentionRules();
std::vector<Rule> attentionBatchRules();
std::vector<Rule> unreadPositionRules();
std::vector<Rule> projectionRules();
std::vector<Rule> convolutionRules();
std::vector<Rule> quantizationRules();
std::vector<Rule> blockWeightRules(Evaluator evaluator);

}  // namespace mir
