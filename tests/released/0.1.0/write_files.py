"""How the models, files and goldens were made, in this folder and with 0.1.0 on the PATH.

It is a record, and no test runs it.
"""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper, parser

RANDOM = np.random.default_rng(1)


def uniform(*shape, scale=1.0):
    return RANDOM.uniform(-scale, scale, shape).astype(np.float32)


def model_of(text, **weights):
    """From ONNX's own text syntax. Each node is named after its first output."""
    model = parser.parse_model('<ir_version: 10, opset_import: ["" : 21]>' + text)
    for name, array in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    for node in model.graph.node:
        node.name = "make_" + node.output[0]
    return model


def affine():
    model = model_of(
        """affine (float[batch, 3] x) => (float[batch, 2] y) {
          product = MatMul(x, w)
          shifted = Add(product, b)
          y = Relu(shifted)
        }""",
        w=np.float32([[1, -2], [3, 4], [-5, 6]]),
        b=np.float32([0.5, -1]),
    )
    model.producer_name = "a producer"
    model.domain = "com.example"
    model.doc_string = "y = relu(x w + b)"
    model.model_version = 7
    helper.set_model_props(model, {"licence": "MIT"})
    return model


def encoder():
    return model_of(
        """encoder (int64[batch, sequence] ids, int64[batch, sequence] mask)
            => (float[batch, sequence, 16] hidden, float[batch, 16] pooled) {
          words = Gather(word_table, ids)
          length = Shape<start = 1>(ids)
          places = Slice(place_table, zero, length, zero)
          embedded = Add(words, places)
          x = LayerNormalization(embedded, gain, offset)
          q = MatMul(x, wq)
          k = MatMul(x, wk)
          v = MatMul(x, wv)
          q4 = Reshape(q, split)
          k4 = Reshape(k, split)
          v4 = Reshape(v, split)
          queries = Transpose<perm = [0, 2, 1, 3]>(q4)
          keys = Transpose<perm = [0, 2, 3, 1]>(k4)
          values = Transpose<perm = [0, 2, 1, 3]>(v4)
          scores = MatMul(queries, keys)
          scaled = Div(scores, root)
          kept = Cast<to = 9>(mask)
          kept4 = Unsqueeze(kept, middle)
          masked = Where(kept4, scaled, lowest)
          weights = Softmax(masked)
          heads = MatMul(weights, values)
          rows = Transpose<perm = [0, 2, 1, 3]>(heads)
          attended = Reshape(rows, merged)
          residual = Add(attended, x)
          wide = MatMul(residual, up)
          biased = Add(wide, up_bias)
          active = Gelu(biased)
          narrow = MatMul(active, down)
          total = Add(narrow, residual)
          hidden = LayerNormalization(total, gain, offset)
          mean = ReduceMean<keepdims = 0>(hidden, one)
          pooled = Tanh(mean)
        }""",
        word_table=uniform(20, 16),
        place_table=uniform(12, 16),
        gain=1 + uniform(16, scale=0.2),
        offset=uniform(16, scale=0.2),
        wq=uniform(16, 16, scale=0.4),
        wk=uniform(16, 16, scale=0.4),
        wv=uniform(16, 16, scale=0.4),
        up=uniform(16, 24, scale=0.3),
        up_bias=uniform(24, scale=0.3),
        down=uniform(24, 16, scale=0.3),
        root=np.array(8**0.5, np.float32),
        lowest=np.array(-1e4, np.float32),
        zero=np.int64([0]),
        one=np.int64([1]),
        middle=np.int64([1, 2]),
        split=np.int64([0, 0, 2, 8]),
        merged=np.int64([0, 0, 16]),
    )


def convnet():
    return model_of(
        """convnet (float[batch, 32, height, width] image)
            => (float[batch, 32, rows, columns] features, float[batch, 5] classes) {
          convolved = Conv<pads = [1, 1, 1, 1]>(image, filters, bias)
          normal = BatchNormalization(convolved, gain, offset, mean, variance)
          residual = Add(normal, image)
          active = Relu(residual)
          smaller = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(active)
          features = Conv<group = 32>(smaller, depthwise)
          averages = GlobalAveragePool(features)
          flat = Flatten(averages)
          logits = Gemm<transB = 1, alpha = 0.5>(flat, head, head_bias)
          classes = Softmax(logits)
        }""",
        filters=uniform(32, 32, 3, 3, scale=0.1),
        bias=uniform(32),
        gain=1 + uniform(32, scale=0.2),
        offset=uniform(32, scale=0.2),
        mean=uniform(32, scale=0.2),
        variance=1 + uniform(32, scale=0.2),
        depthwise=uniform(32, 1, 3, 3, scale=0.4),
        head=uniform(5, 32, scale=0.4),
        head_bias=uniform(5),
    )


def decoder():
    """Attention with x as the query, 2 x as the key and x + 1 as the value."""
    return model_of(
        """decoder (float[batch, new, 2] x, float[batch, past, 2] past_key,
                    float[batch, past, 2] past_value)
            => (float[batch, new, 2] y, float[batch, total, 2] present_key,
                float[batch, total, 2] present_value) {
          key = Mul(x, two)
          value = Add(x, one)
          present_key = Concat<axis = 1>(past_key, key)
          present_value = Concat<axis = 1>(past_value, value)
          keys = Transpose<perm = [0, 2, 1]>(present_key)
          scores = MatMul(x, keys)
          weights = Softmax(scores)
          y = MatMul(weights, present_value)
        }""",
        one=np.array(1, np.float32),
        two=np.array(2, np.float32),
    )


def control():
    return model_of(
        """control (float[steps, 3] x, int64 trips)
            => (float[steps, 3] running, float[steps, 3] branch, float[steps, 3] looped,
                int64[2, found] positive, float[steps, 1, 1, 4] states) {
          last, running = Scan<num_scan_inputs = 1, body = scan (float[3] sum, float[3] row)
              => (float[3] next, float[3] slice) {
            next = Add(sum, row)
            slice = Tanh(next)
          }>(zeros, x)
          many = Greater(trips, one)
          branch = If<then_branch = yes () => (float[steps, 3] grown) { grown = Exp(x) },
                      else_branch = no () => (float[steps, 3] negated) { negated = Neg(x) }>(many)
          looped = Loop<body = loop (int64 trip, bool going, float[steps, 3] state)
              => (bool still, float[steps, 3] after) {
            still = Identity(going)
            squashed = Tanh(state)
            after = Add(squashed, x)
          }>(trips, always, x)
          above = Greater(x, zeros)
          positive = NonZero(above)
          batched = Unsqueeze(x, middle)
          states = LSTM<hidden_size = 4>(batched, w, r)
        }""",
        zeros=np.zeros(3, np.float32),
        one=np.array(1, np.int64),
        always=np.array(True),
        middle=np.int64([1]),
        w=uniform(1, 16, 3),
        r=uniform(1, 16, 4),
    )


def containers():
    return model_of(
        """containers (seq(float[n]) parts, optional(float[2]) extra)
            => (seq(float[m]) longer, bool has_extra) {
          joined = ConcatFromSequence<axis = 0>(parts)
          longer = SequenceInsert(parts, joined)
          has_extra = OptionalHasElement(extra)
        }"""
    )


def external():
    return model_of(
        """external (float[batch, 8] x) => (float[batch, 12] y) {
          w = Cast<to = 1>(halves)
          y = MatMul(x, w)
        }""",
        halves=uniform(8, 12).astype(np.float16),
    )


def quantised():
    """Each output is float32, and a rounding that goes the other way moves it by at most 0.05."""
    model = model_of(
        """quantised (float[batch, 16] x, float[1, 2, 5, 5] image)
            => (float[batch, 8] paired, float[batch, 8] linear, float[batch, 8] dynamic,
                float[batch, 8] four_bit, float[1, 3, 3, 3] convolved) {
          xq = QuantizeLinear(x, x_step, middle)
          xd = DequantizeLinear(xq, x_step, middle)
          wd = DequantizeLinear(w, w_step)
          product = MatMul(xd, wd)
          product_q = QuantizeLinear(product, step, middle)
          paired = DequantizeLinear(product_q, step, middle)

          linear_q = QLinearMatMul(xq, x_step, middle, w, w_step, zero, step, middle)
          linear = DequantizeLinear(linear_q, step, middle)

          dq, d_step, d_zero = DynamicQuantizeLinear(x)
          sums = MatMulInteger(dq, w, d_zero)
          real_sums = Cast<to = 1>(sums)
          both_steps = Mul(d_step, w_step)
          dynamic = Mul(real_sums, both_steps)

          w4d = DequantizeLinear<axis = 1>(w4, w4_steps)
          four_bit = MatMul(x, w4d)

          iq = QuantizeLinear(image, x_step, middle)
          convolved_q = QLinearConv(iq, x_step, middle, filters, w_step, zero, step, middle)
          convolved = DequantizeLinear(convolved_q, step, middle)
        }""",
        x_step=np.array(1 / 64, np.float32),
        w_step=np.array(1 / 64, np.float32),
        step=np.array(0.05, np.float32),
        middle=np.array(128, np.uint8),
        zero=np.array(0, np.int8),
        w=RANDOM.integers(-60, 61, (16, 8), np.int8),
        filters=RANDOM.integers(-60, 61, (3, 2, 3, 3), np.int8),
        w4_steps=0.1 + uniform(8, scale=0.02),
    )
    nibbles = RANDOM.integers(-8, 8, 16 * 8).tolist()
    model.graph.initializer.append(
        helper.make_tensor("w4", onnx.TensorProto.INT4, [16, 8], nibbles)
    )
    return model


def custom():
    """An operator that no runtime has, with an attribute of each kind."""
    model = model_of(
        """custom (float[6] x) => (float[2, 3] y) {
          y = com.example.SoftCap<cap = 2.0, mode = "tanh", count = 3, on = 1, to = 1,
                                  sizes = [4, 5], factors = [0.5, 0.25], words = ["a", "b"],
                                  table = float[2] {7, 8}>(x, "", shape)
        }""",
        shape=np.int64([2, 3]),
    )
    model.opset_import.append(helper.make_opsetid("com.example", 2))
    return model


def axes():
    """Its structure depends on an input."""
    return model_of(
        """axes (float[2, 3] x, int64[1] along) => (float[n] y) {
          y = ReduceSum<keepdims = 0>(x, along)
        }"""
    )


def noise():
    return model_of("noise (float[n] x) => (float[n] y) { y = RandomUniformLike(x) }")


def shell(line):
    subprocess.run(line.split(), check=True)


def write_goldens(scratch):
    for make in (affine, encoder, convnet, decoder, control, containers):
        onnx.save(make(), scratch / f"{make.__name__}.onnx")
    apart = {"save_as_external_data": True, "location": "weights.data", "size_threshold": 0}
    onnx.save(external(), scratch / "external.onnx", **apart)

    inputs = scratch / "inputs"
    inputs.mkdir()
    parts = numpy_helper.from_list([uniform(2), uniform(3)], "parts")
    extra = numpy_helper.from_optional(uniform(2), "extra")
    (inputs / "input_0.pb").write_bytes(parts.SerializeToString())
    (inputs / "input_1.pb").write_bytes(extra.SerializeToString())
    np.savez(scratch / "control.npz", x=uniform(5, 3), trips=np.int64(3))

    flags = {
        "affine": "--per-node",
        "encoder": "--dim batch=2 --dim sequence=7",
        "convnet": "--dim batch=1 --dim height=12 --dim width=12",
        "decoder": "--dim new=2 --dim past=3",
        "control": f"--inputs {scratch}/control.npz",
        "containers": f"--inputs {inputs}",
        "external": "",
    }
    for name, more in flags.items():
        shell(f"mir golden {scratch}/{name}.onnx -o goldens/{name} {more}")
        shell(f"onnx2mir goldens/{name}/model.onnx -o files/{name}.mir")


def write_other_forms():
    shell("onnx2mir goldens/encoder/model.onnx -O0 -o files/encoder-O0.mir")
    shell("onnx2mir goldens/encoder/model.onnx --dim batch=2 -o files/encoder-batch-2.mir")
    shell("onnx2mir goldens/external/model.onnx --expand-weights -o files/external-expanded.mir")
    for name in ("affine", "encoder", "control", "containers"):
        shell(f"onnx2mir goldens/{name}/model.onnx -o files/{name}.txt")
    shell("mir golden files/decoder.mir -o goldens/of-a-mir-file --seed 3")


def write_quantised(scratch):
    onnx.save(quantised(), scratch / "quantised.onnx")
    shell(f"onnx2mir {scratch}/quantised.onnx -o {scratch}/quantised.mir")
    shell(f"onnx2mir {scratch}/quantised.onnx -O0 -o {scratch}/quantised-O0.mir")
    # On the grid of the inputs' steps, so that no rounding of them is in doubt.
    x = np.round(64 * uniform(3, 16)) / 64
    image = np.round(64 * uniform(1, 2, 5, 5)) / 64
    np.savez(scratch / "quantised.npz", x=x, image=image)
    models = {"onnx": "quantised.onnx", "mir": "quantised.mir", "mir-O0": "quantised-O0.mir"}
    for name, model in models.items():
        shell(f"mir golden {scratch}/{model} -o quantised/{name} --inputs {scratch}/quantised.npz")


def write_models(scratch):
    Path("models").mkdir()
    shutil.copy(scratch / "affine.onnx", "models")
    onnx.save(custom(), "models/custom.onnx")
    onnx.save(axes(), "models/axes.onnx")
    onnx.save(noise(), scratch / "noise.onnx")
    shell(f"onnx2mir {scratch}/noise.onnx -o files/noise.mir")


with tempfile.TemporaryDirectory() as folder:
    write_goldens(Path(folder))
    write_other_forms()
    write_quantised(Path(folder))
    write_models(Path(folder))
