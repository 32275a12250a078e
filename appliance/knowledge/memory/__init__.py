"""One Markdown file for each fact."""
