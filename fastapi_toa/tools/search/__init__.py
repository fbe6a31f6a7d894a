"""Search: the four tools through which a model finds, reads about and calls the routes that are not listed."""
