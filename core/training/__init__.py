"""The parts of the fit loop: its state, callbacks' hooks, gradients and optimisers."""
