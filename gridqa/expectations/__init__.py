"""Quality gates. The only importer of Great Expectations."""
