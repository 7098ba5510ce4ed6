#pragma once

#include <array>
#include <vector>

#include "mir/onnx/node.h"

/// A family of operators is one source file, which ends with its rows of the converter table. What
/// it lends to other families is in a header of the same name.
namespace mir::onnx {

// attention/
std::vector<Converter> attentionConverters();
std::vector<Converter> groupQueryAttentionConverters();
std::vector<Converter> microsoftAttentionConverters();
std::vector<Converter> rotaryConverters();

// control_flow/
std::vector<Converter> containerConverters();
std::vector<Converter> controlFlowConverters();

// image/
std::vector<Converter> preprocessingConverters();
std::vector<Converter> resizeConverters();
std::vector<Converter> samplingConverters();

// math/
std::vector<Converter> activationConverters();
std::vector<Converter> einsumConverters();
std::vector<Converter> elementwiseConverters();
std::vector<Converter> productConverters();
std::vector<Converter> randomConverters();
std::vector<Converter> reductionConverters();
std::vector<Converter> signalConverters();

// nn/
std::vector<Converter> convolutionConverters();
std::vector<Converter> lossConverters();
std::vector<Converter> normConverters();
std::vector<Converter> poolingConverters();
std::vector<Converter> recurrentConverters();

// quantization/
std::vector<Converter> blockQuantizedConverters();
std::vector<Converter> quantizationConverters();
std::vector<Converter> quantizedOperatorConverters();

// tensor/
std::vector<Converter> concatConverters();
std::vector<Converter> generatorConverters();
std::vector<Converter> indexingConverters();
std::vector<Converter> scatterConverters();
std::vector<Converter> selectionConverters();
std::vector<Converter> shapeConverters();
std::vector<Converter> slicingConverters();

inline constexpr std::array kConverterFamilies = {
    attentionConverters,
    groupQueryAttentionConverters,
    microsoftAttentionConverters,
    rotaryConverters,
    containerConverters,
    controlFlowConverters,
    preprocessingConverters,
    resizeConverters,
    samplingConverters,
    activationConverters,
    einsumConverters,
    elementwiseConverters,
    productConverters,
    randomConverters,
    reductionConverters,
    signalConverters,
    convolutionConverters,
    lossConverters,
    normConverters,
    poolingConverters,
    recurrentConverters,
    blockQuantizedConverters,
    quantizationConverters,
    quantizedOperatorConverters,
    concatConverters,
    generatorConverters,
    indexingConverters,
    scatterConverters,
    selectionConverters,
    shapeConverters,
    slicingConverters,
};

}  // namespace mir::onnx
