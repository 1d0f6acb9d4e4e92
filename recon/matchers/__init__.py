"""From complete entries to outcomes. Nothing here knows a format, a transport or a ticket."""
