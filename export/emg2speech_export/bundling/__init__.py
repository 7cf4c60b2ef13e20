"""Writing a bundle: from models to graphs, to checks, to engines, to the manifest."""
