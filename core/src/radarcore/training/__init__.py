"""Training. Lightning is imported by `loop` alone, and only when a model is trained."""
