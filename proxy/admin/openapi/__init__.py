"""The OpenAPI description of the proxy's own routes."""
