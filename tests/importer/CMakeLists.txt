mir_add_pytest(importer)
