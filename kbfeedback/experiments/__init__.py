"""The experiments of Kobren, Monath and McCallum (2019)."""
