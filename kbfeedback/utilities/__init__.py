"""General-purpose helpers that do not depend on papers or authors."""
