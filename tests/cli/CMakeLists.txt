mir_add_pytest(cli)
