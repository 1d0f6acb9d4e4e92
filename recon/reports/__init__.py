"""What people take away: reports, statements and evidence."""
