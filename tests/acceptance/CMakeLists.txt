mir_add_pytest(acceptance)
