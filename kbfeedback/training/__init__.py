"""Training the model that `resolve` and the knowledge base use."""
