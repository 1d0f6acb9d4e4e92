"""What any format may use: from bytes to cells, and from cells to ids, amounts and times."""
