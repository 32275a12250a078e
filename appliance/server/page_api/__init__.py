"""The routes that only the web page needs."""
