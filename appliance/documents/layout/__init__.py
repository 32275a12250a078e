"""From the words on a page, typed or scanned, to its lines, columns and tables. Pure."""
