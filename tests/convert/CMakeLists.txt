mir_add_pytest(convert)
