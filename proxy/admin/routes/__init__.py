"""The handlers of the routes. The router imports every module here, which registers them."""
