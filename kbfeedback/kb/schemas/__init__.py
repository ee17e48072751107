"""What the services take and return. The field names of results are part of the Python API."""
