"""A saved model in use: predictions on photos, and ONNX."""
