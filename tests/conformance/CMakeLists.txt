mir_add_pytest(conformance -o pythonpath=${PROJECT_BINARY_DIR}/python)
