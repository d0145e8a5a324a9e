"""Chat models, and the cache, retries and budget around them."""
