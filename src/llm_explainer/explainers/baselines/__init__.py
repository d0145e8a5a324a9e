"""The methods that others published. Every module here is loaded, and its Algorithms become methods."""
