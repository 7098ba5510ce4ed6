/* Opens a model through an installed C library, and names its first output. */

#include <mir/c_api.h>
#include <stdio.h>

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  mir_session* session;
  mir_error* error = mir_session_open(argv[1], "cpu", 0, NULL, &session);
  if (error != NULL) {
    fprintf(stderr, "error: %s\n", mir_error_message(error));
    mir_error_free(error);
    return 1;
  }
  printf("The C library gives %s\n", mir_session_output_name(session, 0));
  mir_session_free(session);
  return 0;
}
