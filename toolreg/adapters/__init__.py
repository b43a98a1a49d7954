"""Handing a toolbox to an agent framework, or to MCP. Only the module you import loads one."""
