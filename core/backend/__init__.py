"""What runs on MXNet but is no part of a model or of training: devices, arrays and engines."""
