"""Each module here lists its routes in `ROUTES`, and is found by the router."""
