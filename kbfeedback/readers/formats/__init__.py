"""One module for each database or format. `registry.py` lists them."""
