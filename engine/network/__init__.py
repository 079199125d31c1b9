"""The multilayer perceptron, its optimizers and its saturation monitor."""
