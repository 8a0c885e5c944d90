"""Put a model to work: SQL, ONNX, scorecards, reasons, and one row at a time."""
