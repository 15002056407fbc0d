"""Training any other network, by minibatches."""
