mir_add_pytest(python . -o pythonpath=${PROJECT_BINARY_DIR}/python)
