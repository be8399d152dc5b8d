"""What a model is made of, without TensorFlow: its card, classes, weights and run folder."""
