"""Each model family's language: from a request to tokens, and from tokens to a reply."""
