/* Runs a model that takes one float32 row: embed-c MODEL 0.5 -1 2 */

#include <mir/c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(mir_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "error: %s\n", mir_error_message(error));
  mir_error_free(error);
  exit(2);
}

int main(int argc, char** argv) {
  if (argc < 3) return fputs("usage: embed-c MODEL NUMBER...\n", stderr), 2;
  const int64_t shape[] = {1, argc - 2};
  mir_session* session;
  mir_tensor *input, *output;
  check(mir_session_open(argv[1], "cpu", 0, NULL, &session));
  check(mir_tensor_create("f32", shape, 2, NULL, &input));
  for (int i = 2; i < argc; ++i) ((float*)mir_tensor_data(input))[i - 2] = strtof(argv[i], NULL);
  check(mir_session_run(session, &input, 1, &output, 1));

  printf("%s: %s", mir_session_output_name(session, 0), mir_session_output_type(session, 0));
  if (strcmp(mir_tensor_element(output), "f32") == 0 && mir_tensor_bytes(output) > 0)
    printf(", starting with %g", *(const float*)mir_tensor_data(output));
  puts("");
  mir_tensor_free(output);
  mir_tensor_free(input);
  mir_session_free(session);
  return 0;
}
