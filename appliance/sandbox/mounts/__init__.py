"""What a sandboxed command can see and change."""
