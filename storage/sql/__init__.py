"""The store in portable SQL. A database adds only its schema and a `Database`."""
