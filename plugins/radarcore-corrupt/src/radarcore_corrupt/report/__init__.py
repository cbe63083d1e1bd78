"""The pages and tables of a stress run."""
