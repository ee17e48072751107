"""Papers, bylines and mentions: their types and ids, and deduplicating and merging records."""
