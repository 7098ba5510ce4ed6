mir_add_pytest(robustness)
