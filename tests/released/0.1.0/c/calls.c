/* Every function of the C API, on y = relu(x @ [[1, -2], [3, 4], [-5, 6]] + [0.5, -1]). */

#include <mir/c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check((condition), #condition, __LINE__)
#define CHECK_DONE(call) check(succeeded(call), #call, __LINE__)
#define CHECK_REFUSED(call) check(was_refused(call), "a refusal of " #call, __LINE__)

static const char* const kAffine = "models/affine.onnx";
static const int64_t kInputShape[] = {2, 3};
static const int64_t kOutputShape[] = {2, 2};
static float input[] = {1, 2, 3, 4, 1, 0};
static const float kOutput[] = {0, 23, 7.5F, 0};

static void check(int holds, const char* text, int line) {
  if (holds) return;
  fprintf(stderr, "calls.c:%d: expected %s\n", line, text);
  exit(1);
}

static int succeeded(mir_error* error) {
  if (error != NULL) fprintf(stderr, "%s\n", mir_error_message(error));
  return error == NULL;
}

static int was_refused(mir_error* error) {
  const int has_message = error != NULL && strlen(mir_error_message(error)) > 0;
  mir_error_free(error);
  return has_message;
}

static int is_text(const char* got, const char* want) {
  return got != NULL && strcmp(got, want) == 0;
}

static int is_the_output(const float* y) {
  for (int i = 0; i < 4; ++i) {
    if (y[i] != kOutput[i]) return 0;
  }
  return 1;
}

static void check_both_runs(const mir_session* session) {
  mir_tensor* x = NULL;
  mir_tensor* y = NULL;
  CHECK_DONE(mir_tensor_create("f32", kInputShape, 2, input, &x));
  CHECK_DONE(mir_session_run(session, &x, 1, &y, 1));
  mir_session_release_memory(session);
  CHECK(is_text(mir_tensor_element(y), "f32") && mir_tensor_rank(y) == 2);
  CHECK(memcmp(mir_tensor_shape(y), kOutputShape, sizeof(kOutputShape)) == 0);
  CHECK(mir_tensor_bytes(y) == sizeof(kOutput) && is_the_output(mir_tensor_data(y)));
  mir_tensor_free(y);

  float mine[] = {-1, -1, -1, -1};
  CHECK_DONE(mir_tensor_create("f32", kOutputShape, 2, mine, &y));
  CHECK_DONE(mir_session_run_into(session, &x, 1, &y, 1));
  CHECK(is_the_output(mine));
  mir_tensor_free(y);
  mir_tensor_free(x);
}

static void check_tensors(void) {
  mir_tensor* tensor = NULL;
  CHECK_DONE(mir_tensor_create("f32", kInputShape, 2, input, &tensor));
  CHECK(mir_tensor_data(tensor) == input);
  mir_tensor_free(tensor);

  CHECK_DONE(mir_tensor_create("i64", NULL, 0, NULL, &tensor));
  CHECK(is_text(mir_tensor_element(tensor), "i64") && mir_tensor_rank(tensor) == 0);
  CHECK(mir_tensor_bytes(tensor) == 8 && *(int64_t*)mir_tensor_data(tensor) == 0);
  mir_tensor_free(tensor);

  const char* const one_byte_each[] = {"bool", "u8", "f8e4m3fn", "i4"};
  for (int i = 0; i < 4; ++i) {
    CHECK_DONE(mir_tensor_create(one_byte_each[i], kInputShape, 2, NULL, &tensor));
    CHECK(mir_tensor_bytes(tensor) == 6);
    mir_tensor_free(tensor);
  }

  CHECK_REFUSED(mir_tensor_create("no such type", kInputShape, 2, NULL, &tensor));
  CHECK(tensor == NULL);
}

static void check_file(const char* path, const char* backend, int threads, const char* precision) {
  mir_session* session = NULL;
  CHECK_DONE(mir_session_open(path, backend, threads, precision, &session));
  check_both_runs(session);
  mir_session_free(session);
}

static void check_bytes(const char* path) {
  char bytes[4096];
  FILE* file = fopen(path, "rb");
  CHECK(file != NULL);
  const size_t size = fread(bytes, 1, sizeof(bytes), file);
  fclose(file);

  mir_session* session = NULL;
  CHECK_DONE(mir_session_open_bytes(bytes, size, NULL, 0, NULL, &session));
  memset(bytes, 0, size);
  check_both_runs(session);
  mir_session_free(session);
}

static void check_signature(void) {
  mir_session* session = NULL;
  CHECK_DONE(mir_session_open("files/encoder.mir", NULL, 0, NULL, &session));
  CHECK(mir_session_input_count(session) == 2 && mir_session_output_count(session) == 2);
  CHECK(is_text(mir_session_input_name(session, 1), "mask"));
  CHECK(is_text(mir_session_input_type(session, 1), "i64[batch, sequence]"));
  CHECK(is_text(mir_session_output_name(session, 1), "pooled"));
  CHECK(is_text(mir_session_output_type(session, 1), "f32[batch, 16]"));
  CHECK(mir_session_input_name(session, 2) == NULL && mir_session_input_type(session, 2) == NULL);
  CHECK(mir_session_output_name(session, 2) == NULL && mir_session_output_type(session, 2) == NULL);
  mir_session_free(session);
}

static void check_mistakes(void) {
  mir_session* session = NULL;
  CHECK_REFUSED(mir_session_open("models/absent.onnx", NULL, 0, NULL, &session));
  CHECK_REFUSED(mir_session_open(kAffine, "no such backend", 0, NULL, &session));
  CHECK_REFUSED(mir_session_open_bytes("no model", 8, NULL, 0, NULL, &session));
  CHECK(session == NULL);

  mir_tensor* too_narrow = NULL;
  CHECK_DONE(mir_session_open(kAffine, NULL, 0, NULL, &session));
  CHECK_DONE(mir_tensor_create("f32", kOutputShape, 2, NULL, &too_narrow));
  mir_tensor* y = too_narrow;
  CHECK_REFUSED(mir_session_run(session, &too_narrow, 1, &y, 1));
  CHECK(y == NULL);
  check_both_runs(session);
  mir_tensor_free(too_narrow);
  mir_session_free(session);

  mir_error_free(NULL);
  mir_tensor_free(NULL);
  mir_session_free(NULL);
}

int main(void) {
  CHECK(strchr(mir_version(), '.') != NULL);
  check_tensors();
  check_file(kAffine, NULL, 0, NULL);
  check_file(kAffine, "interpreter", 0, NULL);
  check_file("files/affine.mir", "cpu", 2, "f32");
  /* bfloat16 holds these small numbers exactly. */
  check_file("files/affine.txt", "cpu", 1, "bf16");
  check_bytes(kAffine);
  check_bytes("files/affine.mir");
  check_signature();
  check_mistakes();
  return 0;
}
