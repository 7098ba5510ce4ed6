mir_add_pytest(operators)
