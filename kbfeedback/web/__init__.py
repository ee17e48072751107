"""The web application. It reaches the knowledge base only through `kb.service`."""
