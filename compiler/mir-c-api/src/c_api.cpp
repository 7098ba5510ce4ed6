#include "mir/c_api.h"

#include <algorithm>
#include <atomic>

#include "mir/decoder_session.h"
#include "mir/session.h"
#include "mir/support/format.h"

struct mir_error {
  std::string message;
  bool isStopped = false;
};

struct mir_tensor {
  mir::Tensor value;
  std::string element = std::string(nameOf(value.element()));
};

struct mir_session {
  mir::Session value;
  std::vector<std::string> inputTypes = {};
  std::vector<std::string> outputTypes = {};
  std::string warning = {};
};

struct mir_decoder {
  mir::DecoderSession value;
  mir::GenerateOptions options = {};
};

struct mir_run_options {
  std::atomic<bool> terminate = false;
  std::map<std::string, mir::Tensor> overrides = {};
  std::vector<std::string> outputs = {};
};

namespace {

using mir::fail;

// It needs no allocation to report.
mir_error outOfMemory = {"out of memory"};

// The outer handler also catches a failure to allocate the inner one's error.
mir_error* guarded(const auto& work) noexcept try {
  try {
    work();
    return nullptr;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const mir::Stopped& stopped) {
    return new mir_error{.message = stopped.what(), .isStopped = true};
  } catch (const std::exception& error) {
    return new mir_error{error.what()};
  }
} catch (const std::bad_alloc&) {
  return &outOfMemory;
}

template <class T>
T* required(T* pointer, const char* name) {
  if (pointer == nullptr) fail("{} is NULL", name);
  return pointer;
}

const char* itemOf(const std::vector<std::string>& items, size_t index) {
  return index < items.size() ? items[index].c_str() : nullptr;
}

std::vector<mir::Tensor> valuesOf(mir_tensor* const* tensors, size_t count) {
  std::vector<mir::Tensor> values;
  if (count > 0) required(tensors, "a list of tensors");
  for (size_t i = 0; i < count; ++i) values.push_back(required(tensors[i], "a tensor")->value);
  return values;
}

mir::RunOptions valueOf(const mir_run_options* options) {
  if (options == nullptr) return {};
  return {.shouldStop = [options] { return options->terminate.load(); },
          .overrides = options->overrides,
          .outputs = options->outputs};
}

mir::BackendOptions backendOptions(const char* backend, int threads, const char* precision) {
  if (threads < 0) fail("there can't be {} threads", threads);
  mir::BackendOptions options = {.threads = threads};
  if (backend != nullptr) options.name = backend;
  if (precision != nullptr) options.precision = precision;
  return options;
}

std::vector<int64_t> tokensAt(const int64_t* tokens, size_t count) {
  if (count > 0) required(tokens, "a list of tokens");
  return {tokens, tokens + count};
}

mir_session* open(const mir::ModelSource& model, const char* backend, int threads,
                  const char* precision, unsigned flags) {
  if ((flags & ~MIR_SKIP_PADDING) != 0) fail("the flags {:#x} are not all known", flags);
  // The session keeps the callback, and may call it from any thread once it is open.
  const auto warning = std::make_shared<std::string>();
  const auto keep = [place = std::weak_ptr(warning)](const std::string& message) {
    if (const auto text = place.lock()) *text = message;
  };
  const mir::LoadOptions load = {.skipPadding = (flags & MIR_SKIP_PADDING) != 0, .warn = keep};
  mir_session session = {mir::Session(model, backendOptions(backend, threads, precision), load)};
  session.warning = *warning;
  if (const mir::Graph* graph = session.value.graph()) {
    for (const mir::NamedValue& input : graph->inputs())
      session.inputTypes.push_back(input.value.type().toString());
    for (const mir::NamedValue& output : graph->outputs())
      session.outputTypes.push_back(output.value.type().toString());
  }
  session.inputTypes.resize(session.value.inputNames().size());
  session.outputTypes.resize(session.value.outputNames().size());
  return new mir_session(std::move(session));
}

}  // namespace

const char* mir_version() { return MIR_VERSION; }

const char* mir_error_message(const mir_error* error) { return error->message.c_str(); }

int mir_error_is_stopped(const mir_error* error) {
  return error != nullptr && error->isStopped ? 1 : 0;
}

void mir_error_free(mir_error* error) {
  if (error != &outOfMemory) delete error;
}

mir_error* mir_tensor_create(const char* element, const int64_t* shape, size_t rank, void* data,
                             mir_tensor** tensor) {
  return guarded([&] {
    *required(tensor, "tensor") = nullptr;
    const auto type = mir::elementTypeNamed(required(element, "element"));
    if (!type) fail("there is no element type {}", mir::quote(element));
    if (rank > mir::kMaxRank) fail("rank {} is above the limit of {}", rank, mir::kMaxRank);
    if (rank > 0) required(shape, "shape");
    const mir::Extents extents(shape, shape + rank);
    if (reinterpret_cast<uintptr_t>(data) % bytesOf(*type) != 0)
      fail("the data isn't aligned for {}", element);
    *tensor = new mir_tensor{data != nullptr ? mir::Tensor::borrow(*type, extents, data)
                                             : mir::Tensor(*type, extents)};
  });
}

const char* mir_tensor_element(const mir_tensor* tensor) { return tensor->element.c_str(); }
size_t mir_tensor_rank(const mir_tensor* tensor) { return tensor->value.shape().size(); }
const int64_t* mir_tensor_shape(const mir_tensor* tensor) { return tensor->value.shape().data(); }
void* mir_tensor_data(mir_tensor* tensor) { return tensor->value.data(); }
size_t mir_tensor_bytes(const mir_tensor* tensor) { return tensor->value.byteSize(); }
void mir_tensor_free(mir_tensor* tensor) { delete tensor; }

mir_error* mir_session_open(const char* path, const char* backend, int threads,
                            const char* precision, mir_session** session) {
  return mir_session_open_with(path, backend, threads, precision, 0, session);
}

mir_error* mir_session_open_with(const char* path, const char* backend, int threads,
                                 const char* precision, unsigned flags, mir_session** session) {
  return guarded([&] {
    *required(session, "session") = nullptr;
    *session = open(required(path, "path"), backend, threads, precision, flags);
  });
}

mir_error* mir_session_open_bytes(const void* bytes, size_t size, const char* backend, int threads,
                                  const char* precision, mir_session** session) {
  return mir_session_open_bytes_with(bytes, size, backend, threads, precision, 0, session);
}

mir_error* mir_session_open_bytes_with(const void* bytes, size_t size, const char* backend,
                                       int threads, const char* precision, unsigned flags,
                                       mir_session** session) {
  return guarded([&] {
    *required(session, "session") = nullptr;
    const std::string_view contents(static_cast<const char*>(required(bytes, "bytes")), size);
    *session = open(mir::ModelSource::ofBytes(contents), backend, threads, precision, flags);
  });
}

const char* mir_session_warning(const mir_session* session) {
  return session->warning.empty() ? nullptr : session->warning.c_str();
}

void mir_session_free(mir_session* session) { delete session; }

size_t mir_session_input_count(const mir_session* session) { return session->inputTypes.size(); }
const char* mir_session_input_name(const mir_session* session, size_t index) {
  return itemOf(session->value.inputNames(), index);
}
const char* mir_session_input_type(const mir_session* session, size_t index) {
  return itemOf(session->inputTypes, index);
}

size_t mir_session_output_count(const mir_session* session) { return session->outputTypes.size(); }
const char* mir_session_output_name(const mir_session* session, size_t index) {
  return itemOf(session->value.outputNames(), index);
}
const char* mir_session_output_type(const mir_session* session, size_t index) {
  return itemOf(session->outputTypes, index);
}

mir_error* mir_run_options_create(mir_run_options** options) {
  return guarded([&] {
    *required(options, "options") = nullptr;
    *options = new mir_run_options;
  });
}

void mir_run_options_set_terminate(mir_run_options* options, int terminate) {
  options->terminate = terminate != 0;
}

mir_error* mir_run_options_set_override(mir_run_options* options, const char* name,
                                        const mir_tensor* value) {
  return guarded([&] {
    required(options, "options")->overrides.erase(required(name, "name"));
    if (value != nullptr) options->overrides.emplace(name, value->value);
  });
}

mir_error* mir_run_options_set_outputs(mir_run_options* options, const char* const* names,
                                       size_t count) {
  return guarded([&] {
    std::vector<std::string> outputs;
    if (count > 0) required(names, "names");
    for (size_t i = 0; i < count; ++i) outputs.emplace_back(required(names[i], "a name"));
    required(options, "options")->outputs = std::move(outputs);
  });
}

void mir_run_options_free(mir_run_options* options) { delete options; }

mir_error* mir_session_run(const mir_session* session, mir_tensor* const* inputs,
                           size_t input_count, mir_tensor** outputs, size_t output_count) {
  return mir_session_run_with(session, nullptr, inputs, input_count, outputs, output_count);
}

mir_error* mir_session_run_with(const mir_session* session, const mir_run_options* options,
                                mir_tensor* const* inputs, size_t input_count, mir_tensor** outputs,
                                size_t output_count) {
  return guarded([&] {
    std::fill_n(required(outputs, "outputs"), output_count, nullptr);
    size_t count = mir_session_output_count(required(session, "session"));
    if (options != nullptr && !options->outputs.empty()) count = options->outputs.size();
    if (output_count != count)
      fail("the model has {} outputs, but there is room for {}", count, output_count);
    std::vector<std::unique_ptr<mir_tensor>> results;
    for (mir::Tensor& result :
         session->value.run(valuesOf(inputs, input_count), valueOf(options))) {
      if (result.container() != mir::Container::None)
        fail("an output is a {}, and the C API has only arrays", result.type().toString());
      results.push_back(std::make_unique<mir_tensor>(mir_tensor{std::move(result)}));
    }
    for (size_t i = 0; i < count; ++i) outputs[i] = results[i].release();
  });
}

mir_error* mir_session_run_into(const mir_session* session, mir_tensor* const* inputs,
                                size_t input_count, mir_tensor* const* outputs,
                                size_t output_count) {
  return mir_session_run_into_with(session, nullptr, inputs, input_count, outputs, output_count);
}

mir_error* mir_session_run_into_with(const mir_session* session, const mir_run_options* options,
                                     mir_tensor* const* inputs, size_t input_count,
                                     mir_tensor* const* outputs, size_t output_count) {
  return guarded([&] {
    std::vector<mir::Tensor> places = valuesOf(outputs, output_count);
    required(session, "session")
        ->value.run(valuesOf(inputs, input_count), places, valueOf(options));
  });
}

void mir_session_release_memory(const mir_session* session) { session->value.releaseMemory(); }

mir_error* mir_decoder_open(const char* path, const char* backend, int threads,
                            const char* precision, const char* cache_precision,
                            mir_decoder** decoder) {
  return guarded([&] {
    *required(decoder, "decoder") = nullptr;
    const std::string caches = cache_precision != nullptr ? cache_precision : "f32";
    if (caches != "f32" && caches != "f16")
      fail("the caches can be f32 or f16, not {}", mir::quote(caches));
    *decoder = new mir_decoder{mir::DecoderSession(required(path, "path"),
                                                   backendOptions(backend, threads, precision), {},
                                                   {.usesFloat16Caches = caches == "f16"})};
  });
}

mir_error* mir_decoder_fresh(const mir_decoder* decoder, mir_decoder** other) {
  return guarded([&] {
    *required(other, "other") = nullptr;
    *other = new mir_decoder{required(decoder, "decoder")->value.fresh()};
  });
}

void mir_decoder_free(mir_decoder* decoder) { delete decoder; }

mir_error* mir_decoder_set_sampling(mir_decoder* decoder, double temperature, int64_t top_k,
                                    double top_p, uint64_t seed) {
  return guarded([&] {
    mir::GenerateOptions options = required(decoder, "decoder")->options;
    options.temperature = temperature;
    options.topK = top_k != 0 ? std::optional(top_k) : std::nullopt;
    options.topP = top_p;
    options.seed = seed;
    decoder->options = options;
  });
}

mir_error* mir_decoder_set_stop(mir_decoder* decoder, const int64_t* tokens, size_t count) {
  return guarded([&] { required(decoder, "decoder")->options.stop = tokensAt(tokens, count); });
}

mir_error* mir_decoder_generate(mir_decoder* decoder, const mir_run_options* options,
                                const int64_t* ids, size_t id_count, int64_t max_new_tokens,
                                mir_token_callback on_token, void* user_data) {
  return guarded([&] {
    required(on_token, "on_token");
    mir::GenerateOptions settings = required(decoder, "decoder")->options;
    settings.onToken = [&](int64_t token) { return on_token(token, user_data) != 0; };
    settings.shouldStop = valueOf(options).shouldStop;
    decoder->value.generate(tokensAt(ids, id_count), max_new_tokens, settings);
  });
}

int64_t mir_decoder_length(const mir_decoder* decoder) { return decoder->value.length(); }

mir_error* mir_decoder_rewind(mir_decoder* decoder, int64_t length) {
  return guarded([&] { required(decoder, "decoder")->value.rewind(length); });
}
