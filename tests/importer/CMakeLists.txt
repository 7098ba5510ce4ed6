mir_add_pytest(importer)
mir_add_gtest(value-files mir::onnx-importer)
