"""Units that are not device-linked, and so each have a device module of their own."""
