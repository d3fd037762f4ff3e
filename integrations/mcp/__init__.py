"""MCP servers as native environments, and twins as MCP servers, with either version of the SDK."""
