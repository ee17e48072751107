"""Planning what an import, a removal or a rebuild changes."""
