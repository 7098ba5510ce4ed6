mir_add_pytest(golden)
