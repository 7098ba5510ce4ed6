/* MIR for C, and for any language that can call it. Link libmir.so, which is mir::c-api.
 *
 * A function that can fail returns NULL, or an error that the caller frees. Its results are then
 * NULL. Each *_free accepts NULL. A string or array that a handle returns lives as long as it does.
 */
#ifndef MIR_C_API_H
#define MIR_C_API_H

#include <stddef.h>
#include <stdint.h>

#define MIR_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using) */
typedef struct mir_error mir_error;
typedef struct mir_tensor mir_tensor;
typedef struct mir_session mir_session;
typedef struct mir_run_options mir_run_options;
typedef struct mir_decoder mir_decoder;
/* Is given each new token. Nonzero goes on, and 0 ends the generation. */
typedef int (*mir_token_callback)(int64_t token, void* user_data);
/* NOLINTEND(modernize-use-using) */

MIR_API const char* mir_version(void);

MIR_API const char* mir_error_message(const mir_error* error);
/* Nonzero if the run did not fail, but was stopped through its options. */
MIR_API int mir_error_is_stopped(const mir_error* error);
MIR_API void mir_error_free(mir_error* error);

/* A dense, row-major array. `element` is a name from the text form, such as "f32", "i64" or "bool".
 * The tensor uses `data` where it lies, so that must outlive it; NULL allocates zeros. */
MIR_API mir_error* mir_tensor_create(const char* element, const int64_t* shape, size_t rank,
                                     void* data, mir_tensor** tensor);
MIR_API const char* mir_tensor_element(const mir_tensor* tensor);
MIR_API size_t mir_tensor_rank(const mir_tensor* tensor);
MIR_API const int64_t* mir_tensor_shape(const mir_tensor* tensor);
MIR_API void* mir_tensor_data(mir_tensor* tensor);
MIR_API size_t mir_tensor_bytes(const mir_tensor* tensor);
MIR_API void mir_tensor_free(mir_tensor* tensor);

/* Compiles an ONNX, .mir or text model. `backend` is "cpu", "cuda" or "interpreter", and
 * `precision` is "f32", "bf16", "f16", "tf32", "int8" or "int4". NULL, and 0 threads, choose the
 * defaults. */
MIR_API mir_error* mir_session_open(const char* path, const char* backend, int threads,
                                    const char* precision, mir_session** session);
MIR_API mir_error* mir_session_open_bytes(const void* bytes, size_t size, const char* backend,
                                          int threads, const char* precision,
                                          mir_session** session);
/* With this flag, padded positions are not computed, and are 0 in the outputs. */
#define MIR_SKIP_PADDING 1u
/* The same two, with any of the flags above. */
MIR_API mir_error* mir_session_open_with(const char* path, const char* backend, int threads,
                                         const char* precision, unsigned flags,
                                         mir_session** session);
MIR_API mir_error* mir_session_open_bytes_with(const void* bytes, size_t size, const char* backend,
                                               int threads, const char* precision, unsigned flags,
                                               mir_session** session);
/* Why a flag could not be heeded when the session was opened, or NULL. */
MIR_API const char* mir_session_warning(const mir_session* session);
MIR_API void mir_session_free(mir_session* session);

/* A type reads like "f32[batch, 384]", and is empty if the model is compiled only once its inputs
 * are known. A name or type is NULL if there is no such index. */
MIR_API size_t mir_session_input_count(const mir_session* session);
MIR_API const char* mir_session_input_name(const mir_session* session, size_t index);
MIR_API const char* mir_session_input_type(const mir_session* session, size_t index);
MIR_API size_t mir_session_output_count(const mir_session* session);
MIR_API const char* mir_session_output_name(const mir_session* session, size_t index);
MIR_API const char* mir_session_output_type(const mir_session* session, size_t index);

/* Fills `outputs` with new tensors. Any number of threads may run one session at once. */
MIR_API mir_error* mir_session_run(const mir_session* session, mir_tensor* const* inputs,
                                   size_t input_count, mir_tensor** outputs, size_t output_count);
/* Writes into the caller's tensors instead, which must have the outputs' types. */
MIR_API mir_error* mir_session_run_into(const mir_session* session, mir_tensor* const* inputs,
                                        size_t input_count, mir_tensor* const* outputs,
                                        size_t output_count);

/* Any number of runs may share one set of options. */
MIR_API mir_error* mir_run_options_create(mir_run_options** options);
/* While it is nonzero, runs with these options stop before their next step. Any thread may call
 * this, and so may a signal handler. */
MIR_API void mir_run_options_set_terminate(mir_run_options* options, int terminate);
/* Runs with these options use `value` in place of the initializer of the input `name`, or the
 * initializer again if it is NULL. Its data is not copied. No run may be using the options. */
MIR_API mir_error* mir_run_options_set_override(mir_run_options* options, const char* name,
                                                const mir_tensor* value);
/* mir_session_run_with then computes only the outputs of these names, and gives them in this order.
 * A count of 0 means all. No run may be using the options. */
MIR_API mir_error* mir_run_options_set_outputs(mir_run_options* options, const char* const* names,
                                               size_t count);
MIR_API void mir_run_options_free(mir_run_options* options);
/* mir_session_run and mir_session_run_into, with options, which may be NULL. */
MIR_API mir_error* mir_session_run_with(const mir_session* session, const mir_run_options* options,
                                        mir_tensor* const* inputs, size_t input_count,
                                        mir_tensor** outputs, size_t output_count);
MIR_API mir_error* mir_session_run_into_with(const mir_session* session,
                                             const mir_run_options* options,
                                             mir_tensor* const* inputs, size_t input_count,
                                             mir_tensor* const* outputs, size_t output_count);

/* Frees the working memory of finished runs. */
MIR_API void mir_session_release_memory(const mir_session* session);

/* A language model with its caches, which start empty. Not for use by two threads at once. The
 * arguments are those of mir_session_open; `cache_precision` is "f32", "f16" or NULL. */
MIR_API mir_error* mir_decoder_open(const char* path, const char* backend, int threads,
                                    const char* precision, const char* cache_precision,
                                    mir_decoder** decoder);
/* Another with empty caches and default settings, which shares the compiled model. */
MIR_API mir_error* mir_decoder_fresh(const mir_decoder* decoder, mir_decoder** other);
MIR_API void mir_decoder_free(mir_decoder* decoder);
/* A temperature of 0, which is the default, is greedy. A top_k of 0 and a top_p of 1 leave every
 * token in. */
MIR_API mir_error* mir_decoder_set_sampling(mir_decoder* decoder, double temperature, int64_t top_k,
                                            double top_p, uint64_t seed);
/* In place of the stop tokens of the configuration beside the model. There may be none. */
MIR_API mir_error* mir_decoder_set_stop(mir_decoder* decoder, const int64_t* tokens, size_t count);
/* Adds `ids` to the sequence so far, and then up to `max_new_tokens` of the model's own, with the
 * stop token if it meets one. `options` may be NULL, and only its `terminate` counts. */
MIR_API mir_error* mir_decoder_generate(mir_decoder* decoder, const mir_run_options* options,
                                        const int64_t* ids, size_t id_count, int64_t max_new_tokens,
                                        mir_token_callback on_token, void* user_data);
/* How many tokens the sequence has, and forgetting all after the first `length`. */
MIR_API int64_t mir_decoder_length(const mir_decoder* decoder);
MIR_API mir_error* mir_decoder_rewind(mir_decoder* decoder, int64_t length);

#ifdef __cplusplus
}
#endif

#endif
