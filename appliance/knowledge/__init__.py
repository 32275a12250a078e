"""Documents, memory and skills."""
