"""Our tools for an assistant that the user brings, such as a coding agent, over the Model Context Protocol."""
