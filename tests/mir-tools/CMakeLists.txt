mir_add_pytest(cli mir)
mir_add_pytest(convert onnx2mir)
