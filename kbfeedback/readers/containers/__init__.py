"""Container formats: compressed files, tables, JSON, XML and tagged lines."""
