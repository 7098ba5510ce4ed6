mir_add_pytest(package)
