"""The curator's pages: `views` reads, and `actions` writes."""
