"""The pipeline from sources to entities, in bounded memory."""
