"""The stored knowledge base. `knowledge_base` is its Python API, and `service` its use cases."""
