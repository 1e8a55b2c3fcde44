"""Connections, transactions, the schema and its migrations, on SQLite and PostgreSQL."""
